"""Heatmaps: the methods that make them, and how they are drawn."""
