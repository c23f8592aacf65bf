"""port-nova-compute: it takes ports that are already created or bound."""
