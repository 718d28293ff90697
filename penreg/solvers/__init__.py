"""Algorithms, grouped by what they solve. `registry` lists the values of solver=, and `choose` picks for "auto"."""
