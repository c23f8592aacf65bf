"""Build script; the metadata is in pyproject.toml."""

import setuptools

setuptools.setup()
