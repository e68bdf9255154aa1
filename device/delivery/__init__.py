"""Getting messages to the broker, in order and without loss."""
