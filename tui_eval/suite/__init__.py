"""Load a suite file, with its datasets and schemas, into an immutable Suite."""
