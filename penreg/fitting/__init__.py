"""From a call to a model: checking the arguments, reading the rows, making each choice from the data, and solving."""
