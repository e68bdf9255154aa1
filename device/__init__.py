"""The outside world: video, MQTT and the command line."""
