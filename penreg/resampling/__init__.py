"""Choosing among models: each file runs a method on chosen rows of a problem."""
