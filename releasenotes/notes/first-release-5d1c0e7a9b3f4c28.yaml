---
prelude: >
  Servers get their Neutron ports before scheduling, and keep them through
  reschedules and moves, beside an unmodified Nova 34.
upgrade:
  - |
    Give ``port-conductor`` an account with the roles ``admin`` and ``service``
    in ``[neutron]``, and give Nova's conductors the ``[neutron]`` credentials
    that its computes have. Without them, the computes still create and bind
    the ports.
  - |
    Upgrade in this order:

    #. Run ``portctl db sync``.
    #. Start ``port-conductor`` with ``[upgrade] stage = compute``.
    #. Replace every Nova conductor. Start with the cell conductors.
    #. Set the stage to ``auto``.
    #. Replace the computes.

    ``portctl upgrade check`` names whatever still prevents a higher stage.
deprecations:
  - |
    The ``nova-network`` backend is deprecated. It serves only clouds of Nova 20
    or older.
