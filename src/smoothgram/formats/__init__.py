"""Model and count files."""
