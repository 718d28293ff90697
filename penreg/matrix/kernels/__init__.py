"""Compiled passes over a matrix. Each module is imported, and so compiled, on first use."""
