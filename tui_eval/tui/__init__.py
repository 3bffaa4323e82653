"""The terminal app: it renders the application state and routes input to it."""
