"""Bundled data sets and the files of users."""
