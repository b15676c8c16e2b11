"""Embed texts with gradients, for methods that tune their own copy of the embedder."""

from typing import Any


def unit_vectors(model: Any, texts: list[str]) -> Any:
    """`model` is a `SentenceTransformer`, and the texts are one batch."""
    import torch
    from sentence_transformers.util import batch_to_device

    vectors = model(batch_to_device(model.preprocess(texts), model.device))["sentence_embedding"]
    return torch.nn.functional.normalize(vectors.float())
