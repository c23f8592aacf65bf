"""portctl. `commands` lists the commands, and `base` has what they share."""
