"""Signed models, sent from a workstation to devices."""
