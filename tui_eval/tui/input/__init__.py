"""Parse and route keys, pastes and clicks."""
