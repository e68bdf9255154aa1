"""Presence: movement at a place, or in a light, where it is rare."""
