"""The gateways to Neutron, Placement, Nova and Keystone. Start at `cloud.Cloud`."""
