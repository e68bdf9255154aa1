"""The size and build of what moves, for its place."""
