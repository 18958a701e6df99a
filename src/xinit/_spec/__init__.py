"""What a call asks for, described with no array library: arguments, dtypes, layouts and shards."""
