"""One algorithm to a file. `choose` says which one solves what."""
