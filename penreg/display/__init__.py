"""Tables, plots and reports, from plain data."""
