"""Fetch embeddings, and finish the `similar` checks."""
