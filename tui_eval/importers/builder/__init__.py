"""Build a run in a scratch database from imported rows."""
