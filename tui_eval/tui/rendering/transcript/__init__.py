"""The pane of a reply that has several steps."""
