"""A formula and a table in; a matrix, a response, names and terms out."""
