"""Whole jobs that use several models or steps, and their reports."""
