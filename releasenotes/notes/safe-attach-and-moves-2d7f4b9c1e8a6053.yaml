---
features:
  - |
    ``port-nova-compute`` attaches and detaches ports itself. A port with a guarantee can be attached
    in every rack, also by its network. A refusal is a 4xx that names the cause.
fixes:
  - |
    A short outage of Neutron during a move no longer puts the server in ``ERROR``. This needs
    ``port-nova-compute`` on both hosts, except at the start of the move.
  - |
    ``port-nova-compute`` can revert the resize of a server that lacked a port's allocation.
  - |
    An attach or a detach survives a lost reply, and one that has failed can be repeated.
  - |
    After a live migration to an upgraded compute, each port's ``device_owner`` names the new zone.
  - |
    A failed move of an SR-IOV port with a guarantee leaves no claim behind, and its PCI request
    still names the source's device.
