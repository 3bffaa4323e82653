"""The gate's report."""
