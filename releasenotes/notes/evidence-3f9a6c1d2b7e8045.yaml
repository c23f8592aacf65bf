critical:
  - |
    Background clean-up no longer takes ports or allocations from a running server after the ledger
    is restored, or when a conductor reads an empty or old Nova database. It deletes something
    only when it has evidence that no guest uses it. If a server turns out to be running, the ledger
    records that. If clean-up cannot tell, it keeps the ports, and shows the server as undecided.
features:
  - |
    ``portctl cleanup pause`` and ``resume`` stop and restart all background clean-up. Clean-up
    also pauses itself if it would take the ports of too many servers in a short time. See
    ``[conductor] cleanup_limit``.
upgrade:
  - |
    The ledger has a new format. Run ``portctl db sync`` before you restart the workers.
  - |
    If all workers were down for more than 10 seconds, a server that is bound but not committed is
    now kept as undecided. Before, it was released. This applies to callers other than Nova. A server
    whose move was interrupted is also kept as undecided.
fixes:
  - |
    A port of another project is never treated as a server's port, even if it has the server's
    ``device_id``.
  - |
    A ``smart-nic`` port stays bound to its Ironic node.
  - |
    A committed server keeps its ports after a failed ``bind``.
  - |
    Two ``attach`` calls that overlap in time now give two NICs.
  - |
    A repeated ``allocate`` frees the bandwidth of a port that was deleted.
  - |
    ``portctl release`` no longer removes the notice that tells Nova that a boot's hold has lapsed.
  - |
    Nova's holds last at least 20 seconds.
