"""The edits file of a suite, and the source locations to edit."""
