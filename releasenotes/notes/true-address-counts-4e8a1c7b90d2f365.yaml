---
fixes:
  - |
    With Neutron before 2026.1, an address outside a subnet's allocation pools no longer counts against
    the pools, so a rack that has room is not refused. A subnet that has no pool no longer counts as free.
