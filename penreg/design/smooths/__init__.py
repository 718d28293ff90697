"""Smooth terms. A basis is one file that gives columns and penalties, and a line in `options.BASES`."""
