"""The domain model, its hashes, and the exception hierarchy."""
