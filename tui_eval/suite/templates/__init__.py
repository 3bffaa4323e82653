"""Sandboxed Jinja templates."""
