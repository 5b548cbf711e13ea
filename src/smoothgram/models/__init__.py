"""Models that are built on back-off tables."""
