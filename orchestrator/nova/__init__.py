"""The drop-ins for nova-conductor and nova-compute. They translate, and decide nothing about ports.

They lean on private methods of Nova, so `main` uses them only on a release that was tested.
"""
