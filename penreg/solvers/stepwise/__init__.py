"""Paths that take one column at a time."""
