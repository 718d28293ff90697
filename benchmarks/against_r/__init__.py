"""Models of real and simulated tables, fitted in R and in penreg."""
