"""Parse rows into cases, replies and grades."""
