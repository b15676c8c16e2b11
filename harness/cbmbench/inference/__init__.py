"""Predict and explain with a fitted method."""
