"""The writes to Neutron, Placement and the record that tasks are made of."""
