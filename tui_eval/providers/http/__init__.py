"""HTTP calls: connections, streaming, rate limiting and retries."""
