"""Which words drive a concept: integrated gradients, as in CT-CBM's Figure 9."""

import re

import numpy as np
import torch

from cbmbench_methods.toolkit.backbones.backbone import Backbone

STEPS = 16


def integrated_gradients(
    backbone: Backbone, text: str, direction: np.ndarray, normalized: bool, steps: int = STEPS
) -> list[tuple[str, float]]:
    """Of the pooled features' score along `direction`, from a text whose words are all padding."""
    from captum.attr import LayerIntegratedGradients

    encoded = backbone.tokenizer(text, truncation=True, max_length=backbone.max_tokens, return_offsets_mapping=True)
    starts, ends = np.array(encoded["offset_mapping"]).T
    tokens = torch.tensor([encoded["input_ids"]], device=backbone.model.device)
    baseline = tokens.masked_fill(torch.tensor(ends > starts, device=tokens.device), backbone.pad_token)
    weights = torch.tensor(direction, dtype=torch.float32, device=tokens.device)

    def score(ids: torch.Tensor) -> torch.Tensor:
        features = backbone.pooled({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
        return (torch.nn.functional.normalize(features) if normalized else features) @ weights

    method = LayerIntegratedGradients(score, backbone.model.eval().get_input_embeddings())
    by_token = method.attribute(tokens, baseline, n_steps=steps)[0].sum(dim=1).detach().cpu().numpy()
    words = [word for word in re.finditer(r"\w+", text) if word.start() < ends.max()]
    return [(word[0], float(by_token[(starts < word.end()) & (ends > word.start())].sum())) for word in words]
