"""Options and output helpers that the commands share."""
