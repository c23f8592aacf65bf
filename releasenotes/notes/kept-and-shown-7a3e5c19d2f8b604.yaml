---
upgrade:
  - |
    A server that is bound and not committed is no longer released when its hold lapses, or when its
    interrupted boot passes its deadline. The ledger could have lost the commit. The server is kept as
    undecided. A caller that restarts must call ``commit`` or ``abandon`` for each boot that it had begun.
    ``Client.list_servers`` shows them.
  - |
    Give all nodes of the ledger's Galera cluster the same ``server_id``. A change of that id now counts
    as a fail-over, after which each record is compared with the cloud before it is used.
  - |
    With nova-network, a server gets no address in a cell for ``[conductor] watch_seconds`` after a call
    for it got no answer there. Boot another server, or wait. A failed ``compute.finish`` no longer
    deallocates, so reschedule or release its server.
fixes:
  - |
    With nova-network, the conductor no longer removes an address that the user has added, and a late
    deallocation no longer takes the addresses of the next attempt.
