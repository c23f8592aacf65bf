"""The engine alone: `python -m benchmarks.engine`. benchmarks/README.rst has the method."""
