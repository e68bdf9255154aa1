"""Lasting change: something left, taken, or staying too long."""
