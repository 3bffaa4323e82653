"""Call the user's own application as a model."""
