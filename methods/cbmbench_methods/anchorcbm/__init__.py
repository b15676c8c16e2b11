"""AnchorCBM: concepts that are found in the texts, confirmed by the annotator, and detected by a tuned embedder."""
