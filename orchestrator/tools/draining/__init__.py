"""Make the moves of a drain plan. All that a later run needs to go on is in Nova and Neutron."""
