"""port-nova-conductor: boots, reschedules, moves, and the upgrade gate."""
