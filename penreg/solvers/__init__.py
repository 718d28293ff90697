"""A problem in, a path out. Nothing here knows of formulas, names or pandas."""
