"""Embed texts with gradients, for methods that tune their own copy of the embedder."""

from typing import Any


def unit_vectors(model: Any, texts: list[str]) -> Any:
    """`model` is a `SentenceTransformer`, and the texts are one batch."""
    import torch
    from sentence_transformers.util import batch_to_device

    features = model.preprocess(texts, prompt=default_prompt(model) or None)
    vectors = model(batch_to_device(features, model.device))["sentence_embedding"]
    return torch.nn.functional.normalize(vectors.float())


def default_prompt(model: Any) -> str:
    """`encode` puts it before every text, so tuning must too."""
    return model.prompts.get(model.default_prompt_name) or ""
