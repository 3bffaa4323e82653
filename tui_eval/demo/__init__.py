"""The demo suite, and the recorded replies of three real models."""
