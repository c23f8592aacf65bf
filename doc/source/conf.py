"""Sphinx's settings for the manual."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "ext"))

project = "port-orchestrator"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.graphviz", "reno.sphinxext", "reference"]
graphviz_output_format = "svg"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
