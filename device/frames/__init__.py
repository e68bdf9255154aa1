"""Video in and out: files, live streams, decoding and encoding."""
