"""The uncertainty of a fit: REML, the posterior of its parameters, and the way from an estimand to its interval."""
