"""AnchorCBM: concepts from an LLM, anchored to a few shots in a tuned embedding space."""
