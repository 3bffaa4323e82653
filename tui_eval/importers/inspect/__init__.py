"""Import Inspect logs."""
