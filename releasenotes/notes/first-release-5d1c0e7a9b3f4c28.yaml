---
prelude: >
  Servers get their Neutron ports before scheduling, and keep them through
  reschedules and moves, beside an unmodified Nova 34.
upgrade:
  - |
    Give ``port-conductor`` an account with the roles ``admin`` and ``service``
    in ``[neutron]``, and give Nova's conductors the ``[neutron]`` credentials
    that its computes have. Without them, ports stay the computes' work.
  - |
    Upgrade in this order: ``portctl db sync``; ``port-conductor`` with
    ``[upgrade] stage = compute``; every Nova conductor, those of cells first;
    the stage to ``auto``; the computes. ``portctl upgrade check`` names what
    still holds the stage back.
deprecations:
  - |
    The ``nova-network`` backend is deprecated. It serves only clouds of Nova 20
    or older.
