"""Plan, call, check, save, and report progress."""
