"""The members that a fit and its cross-validation share, by subject. Each is a docstring and a call."""
