"""Parse JSON replies, and check them against a schema and an expected value."""
