"""Whether each standard error, interval and p-value holds, by simulation from a known truth."""
