"""Process-wide state: environment variables, signal handlers and performance settings."""
