---
features:
  - |
    The service applies Neutron's policy to the user. Name a copy of Neutron's policy file in
    ``[conductor] neutron_policy_file`` if you have changed its rules. Callers of the RPC API can
    give the user's roles in ``Rights.roles``.
security:
  - |
    A boot from Nova no longer gets a port on a network that the user can see, but that the project
    neither owns nor shares. Such a boot takes stock Nova's path, where Neutron decides.
  - |
    ``attach`` no longer inherits the ``Rights`` of the server's boot. With them, it could attach
    another project's private network.
