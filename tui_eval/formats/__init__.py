"""Read text and rows from user files: encodings, CSV dialects, JSON and workbooks."""
