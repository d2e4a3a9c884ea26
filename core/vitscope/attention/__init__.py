"""Capturing attention, and placing every query and key in the image."""
