"""Compiled inner loops. Each module is imported, and so compiled, on first use."""
