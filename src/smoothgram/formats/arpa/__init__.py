"""ARPA, the text format of back-off models."""
