"""Lay out and style text as lines."""
