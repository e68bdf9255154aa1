"""A drawn street, and the whole product at work on it."""
