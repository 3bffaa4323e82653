"""Validate and build the fields of a suite."""
