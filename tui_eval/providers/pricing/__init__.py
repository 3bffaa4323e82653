"""Token usage and its cost."""
