"""A fitted model, and the answers that it stores: its lambdas, cross-validation, posterior and likelihood."""
