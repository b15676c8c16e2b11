"""AnchorCBM: short statements from an LLM, checked against the texts, and detected by a tuned embedder."""
