"""A fitted model, and what can be asked of it: which lambda, its cross-validation, and models derived from it."""
