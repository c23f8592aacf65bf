"""The steps that the graphs are made of, one module per subject."""
