"""Unusual motion: the features of moving blocks, and the sparse combinations that score them."""
