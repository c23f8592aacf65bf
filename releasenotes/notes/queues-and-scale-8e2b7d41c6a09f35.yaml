---
upgrade:
  - |
    ``build_start_timeout`` no longer fails a build that waits in the queue of a busy compute. It
    applies only when the compute is idle or down. If you raised it for long queues, you can remove it.
  - |
    In a large cloud, computes now report rarely, and the conductors extend their reports. If you
    raised ``[port_orchestrator] report_interval`` to spare the service, you can remove it. Restart
    ``port-nova-conductor`` before ``port-nova-compute``.
