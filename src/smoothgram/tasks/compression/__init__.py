"""Lossless compression under a model: `container.py` has the format."""
