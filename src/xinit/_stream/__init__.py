"""The definition of the values: from a key and an index to a number (docs/stream.md)."""
