"""A real OpenStack control plane on loopback and SQLite, for tests and for trying things.

Keystone, Glance, Placement, Neutron and Nova come from the ``[sandbox]`` extra, and are not
modified. Only the data plane is simulated: the hypervisors and Neutron's agents. The test cloud in
``tests/cloud`` runs the same configuration, seed and agents, also on MariaDB and RabbitMQ.
"""
