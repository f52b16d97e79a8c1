"""Judges a history by the manual alone."""
