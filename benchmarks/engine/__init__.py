"""The engine alone: `python -m benchmarks.engine`. doc/source/performance.rst has the method."""
