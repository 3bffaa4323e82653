"""Read grades and notes from imported rows, and find the run that they belong to."""
