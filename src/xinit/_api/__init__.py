"""The initializers that users call on one array."""
