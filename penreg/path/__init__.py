"""The one driver of a path: standardise, lay out a grid, solve, certify, and transform back."""
