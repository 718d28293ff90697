"""Intervals and tests of a fitted model. `infer` is the way in."""
