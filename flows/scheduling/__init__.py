"""Which segments and hosts can serve these NICs, and why the others cannot. No writes."""
