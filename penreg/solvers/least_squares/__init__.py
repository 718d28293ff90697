"""Squared loss, through cross-products or one decomposition."""
