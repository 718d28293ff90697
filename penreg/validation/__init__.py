"""How well a whole procedure predicts: each training set starts again from the table."""
