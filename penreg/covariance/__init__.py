"""The covariance of estimates: classical, robust and clustered."""
