"""Replies side by side, and the case above them."""
