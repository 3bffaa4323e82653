"""Replies and grades that were made elsewhere."""
