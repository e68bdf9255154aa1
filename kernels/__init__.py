"""Numba nopython loops: arrays in, arrays out. Callers check shapes; nothing here does."""
