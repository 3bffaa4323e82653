"""The views. Each synchronizes with the state, builds a frame, and lists its key bindings."""
