"""The app's state, independent of any screen.

All of its database access, file access and calls are here.
"""
