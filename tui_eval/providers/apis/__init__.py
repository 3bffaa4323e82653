"""The wire formats: OpenAI chat completions, OpenAI Responses and Anthropic Messages."""
