"""Unusual trajectories: tracks, their features, and the extreme learning machine that scores them."""
