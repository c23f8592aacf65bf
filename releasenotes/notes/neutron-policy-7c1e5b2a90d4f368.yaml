---
features:
  - |
    The service applies Neutron's policy to the user. Name a copy of Neutron's policy file in
    ``[conductor] neutron_policy_file`` if you have changed its rules. Callers of the RPC API can
    give the user's roles in ``Rights.roles``.
security:
  - |
    A boot from Nova no longer gets a port on a network only because the user can see that network.
    The project must own the network, or the network must be shared with it. Otherwise stock Nova's
    code handles the boot, and Neutron decides.
  - |
    ``attach`` no longer inherits the ``Rights`` of the server's boot. With those rights, it could
    attach another project's private network.
