"""What a model says of rows: predictions, residuals, scores and curves."""
