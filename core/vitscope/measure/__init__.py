"""Measuring a model: what it costs and what it predicts."""
