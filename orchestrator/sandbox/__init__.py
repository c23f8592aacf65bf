"""Real Keystone, Neutron and Placement on loopback and SQLite, for tests and for trying things.

The services come from the ``[sandbox]`` extra. Only the data plane and Nova are simulated.
"""
