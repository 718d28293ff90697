"""Result objects: thin classes that give names to arrays, and one file for each thing that they do."""
