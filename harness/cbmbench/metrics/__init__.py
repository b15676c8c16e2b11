"""Task and concept metrics."""
