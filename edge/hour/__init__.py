"""The hour: movement at a time of day at which it is rare. Its events are of kind `presence`."""
