"""Stored runs: their form, their cells and their comparison."""
