"""LLMs, annotators and embedders, behind the cache."""
