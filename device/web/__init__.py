"""The web page of `run --web`, and the JSON interface that it uses."""
