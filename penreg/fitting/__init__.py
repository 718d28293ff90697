"""From a call to a model: checking the arguments, reading the rows, and solving."""
