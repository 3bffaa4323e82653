"""Expand a dataset into cases."""
