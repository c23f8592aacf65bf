---
features:
  - |
    The scheduler hint ``port_subnet=SUBNET_ID`` boots a server on that subnet. The subports of a
    trunk now limit the hosts of its server, in boots and in moves.
  - |
    The scheduler hears which hosts have dead agents or lack a port's physical network, before it
    chooses a host for a boot or a move.
upgrade:
  - |
    A boot with a server group, a NUMA topology, PCI devices or an SR-IOV port now binds on the
    compute. While any compute is stock, such a boot takes stock Nova's path. Run
    ``port-nova-compute`` on every host to have their ports made before scheduling.
fixes:
  - |
    A compute's restart no longer fails the boots that are on their way to it. A boot that fails or
    is deleted in the conductor frees its volumes. A reschedule stays on a requested node.
  - |
    A boot is no longer refused for addresses or quota that other boots have only reserved, or for a
    network's guarantee that no host reports.
