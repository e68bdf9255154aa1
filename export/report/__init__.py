"""Self-contained HTML pages. They are handed their pictures, and read no video."""
