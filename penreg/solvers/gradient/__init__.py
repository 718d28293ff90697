"""Gradient descent, by epochs."""
