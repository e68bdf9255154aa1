"""Numba nopython loops: arrays in, arrays out. Callers check shapes; nothing here does.

Kernels avoid NumPy's reductions, such as `sum` and `argmax`: loading one imports SciPy, which costs 20 MB.
"""
