---
upgrade:
  - |
    Upgrade every ``port-conductor`` before the drop-ins. With older workers, the new drop-ins leave
    every request to stock Nova.
  - |
    ``[port_orchestrator] max_concurrent_boots``, ``prepare_timeout`` and ``bind_timeout`` apply
    only if you set them. Otherwise the number of boots in progress follows what Neutron can take,
    and a boot waits up to 10 minutes for a slow Neutron. To keep the earlier limits, set them to 2, 30 and 60.
  - |
    ``port-nova-conductor`` now writes to Neutron and Placement when the port service is away. It
    uses the accounts in ``nova.conf``.
fixes:
  - |
    A boot goes on within about 10 seconds if the port service, its ledger or its bus fails at any
    point. It keeps its ports, and the ledger adopts them later.
  - |
    Boots and moves that wait no longer take the threads that serve the computes, and a multi-create
    binds its servers in parallel.
  - |
    ``ping`` and ``/healthz`` fail if the ledger can be read but not written.
  - |
    At stage ``compute``, boots and moves run only Nova's own code.
