---
fixes:
  - |
    With Neutron before 2026.1, an address outside a subnet's allocation pools no longer counts against
    the pools, so a rack that has room is not refused. A subnet that has no pool no longer counts as free.
  - |
    ``portctl status`` exits 0 in observe mode and while the rollout chooses no server, and shows the stage
    ``compute``. It exits 1 while clean-up is paused. To wait for the stage ``bind``, use ``upgrade check``.
  - |
    An unknown ``interface`` in ``clouds.yaml`` or ``OS_INTERFACE`` gets an error that names it. So does a
    ``clouds.yaml`` whose anchors are nested so deeply that reading it would take minutes.
