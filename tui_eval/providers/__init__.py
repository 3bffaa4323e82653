"""Send a request to a model and return its completion: APIs, presets, keys, rate limits, retries.

A provider is an entry in `presets.PRESETS`. A wire format is an entry in `apis.registry.APIS`.
"""
