"""The writes to Neutron, Placement and the record. Tasks are built from them."""
