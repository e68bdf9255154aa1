"""Naming what an actor does."""
