"""Widgets that more than one workspace can use."""
