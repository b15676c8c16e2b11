"""Sentence embeddings, cached on disk."""
