"""Data sets: their configs, their rows, and the samples that a run uses."""
