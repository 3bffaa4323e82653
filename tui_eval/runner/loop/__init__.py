"""Replies of several steps: tool loops and conversations."""
