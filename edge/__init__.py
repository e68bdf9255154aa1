"""Frames in, events out, with NumPy and the kernels alone."""
