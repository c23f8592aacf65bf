"""The workers, conductors and computes of a cloud, and whether all is well with them."""
