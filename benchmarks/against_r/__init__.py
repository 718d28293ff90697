"""Random models of real data, fitted in R and in penreg."""
