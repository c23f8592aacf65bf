---
upgrade:
  - |
    Workers of different releases must no longer run at the same time. To upgrade, set
    ``[upgrade] stage = compute``, let the builds finish, stop every worker, run ``portctl db sync``,
    and start the new workers. Nova keeps booting servers meanwhile. Upgrade ``portctl`` together with
    the workers.
features:
  - |
    ``Client.list_operations`` takes ``error``, which selects the operations that failed.
