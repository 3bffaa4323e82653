"""Read and write YAML and JSON, keeping line numbers."""
