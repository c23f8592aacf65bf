---
features:
  - |
    ``portctl drain`` empties hosts, a segment or a subnet. It moves several servers at once, checks their
    ports, and can be killed and run again.
  - |
    An unshelve, a cold migration or an evacuation can take a server to another rack, with a new address.
    It needs ``drain --readdress``, or ``port-orchestrator:readdress=true`` in the server's metadata. It
    also needs this release on every conductor, and ``port-nova-compute`` on the hosts.
upgrade:
  - |
    Before you roll back from this release, let the moves with new addresses end. ``openstack port list``
    must show no port whose name begins with ``keeper-for-``.
fixes:
  - |
    ``portctl drain-plan`` names every blocker of a server, in ``fix`` and the new column ``blockers``. It
    no longer advises a new host in the rack that is being emptied, and it plans to offload a shelved
    server. Its evacuation commands have no ``--wait``, which never returned.
