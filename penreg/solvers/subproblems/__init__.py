"""The inner step of proximal Newton: minimisers of a quadratic expansion of the loss, plus the penalty."""
