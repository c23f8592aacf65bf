critical:
  - |
    Background clean-up no longer takes ports or allocations from a running server after the ledger
    is restored, or when a conductor reads an empty or old Nova database. It destroys only on
    evidence, adopts a server that turns out to run, and shows what it cannot decide.
features:
  - |
    ``portctl cleanup pause`` and ``resume`` stop and restart all background clean-up. It also
    pauses itself at an implausible rate: see ``[conductor] cleanup_limit``.
upgrade:
  - |
    The ledger has a new format. Run ``portctl db sync`` before you restart the workers.
  - |
    After all workers were down for more than 10 seconds, a bound but uncommitted server of a caller
    other than Nova is kept as undecided instead of released. So is a move that was interrupted.
fixes:
  - |
    A port of another project is never taken for a server's, whatever its ``device_id``. A
    ``smart-nic`` port stays on its Ironic node. A committed server keeps its ports after a failed
    ``bind``. Two overlapping ``attach`` calls give two NICs. A repeated ``allocate`` frees the
    bandwidth of a deleted port. ``portctl release`` leaves Nova's notice of a lapsed boot. Nova's
    holds last at least 20 seconds.
