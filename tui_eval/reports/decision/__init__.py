"""The decision table of one run."""
