"""The checks that a case can list under `checks`."""
