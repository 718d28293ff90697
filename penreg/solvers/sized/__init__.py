"""Solvers of least squares whose path goes by size, and has no lambda."""
