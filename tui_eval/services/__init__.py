"""The use cases, with no printing. The commands, the app and the Python API all call these."""
