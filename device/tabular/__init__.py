"""CSV and the files of tracks."""
