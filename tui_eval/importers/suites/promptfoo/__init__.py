"""Convert a promptfoo config to a suite.

Its code is never run, and whatever cannot be converted produces a warning.
"""
