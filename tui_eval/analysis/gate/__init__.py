"""Compare a model with its baseline, and apply the rules of the suite."""
