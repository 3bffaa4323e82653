"""Render reports and replies in each file format. Renderers compute no metrics."""
