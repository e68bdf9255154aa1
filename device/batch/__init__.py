"""Work on recorded footage: scanning it, training on it and reporting on both."""
