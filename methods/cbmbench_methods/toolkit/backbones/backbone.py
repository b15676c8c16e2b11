"""A pretrained transformer that a method trains: its tokenizer, its pooling, and its files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cbmbench import Context, text_start

TOKENS_PER_BATCH = 2048


class Backbone:
    def __init__(self, model: Any, tokenizer: Any, max_tokens: int, context: Context) -> None:
        self.model = model.to(context.device)
        self.width: int = model.config.hidden_size
        self.tokenizer = tokenizer
        self.max_tokens = min(max_tokens, tokenizer.model_max_length)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self.pad_token: int = tokenizer.pad_token_id

    @classmethod
    def pretrained(cls, name: str, max_tokens: int, context: Context) -> "Backbone":
        from transformers import AutoModel, AutoTokenizer

        checkpoint = context.checkpoint(name)
        torch.manual_seed(context.seed)
        model = checkpoint.load(AutoModel, dtype=torch.float32)
        return cls(model, checkpoint.load(AutoTokenizer), max_tokens, context)

    @classmethod
    def load(cls, folder: Path, max_tokens: int, context: Context) -> "Backbone":
        from transformers import AutoModel, AutoTokenizer

        saved = context.load_checkpoint(folder)
        return cls(saved.load(AutoModel), saved.load(AutoTokenizer), max_tokens, context)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def tokenize(self, texts: Sequence[str], context: Context) -> list[list[int]]:
        starts = [text_start(text, self.tokenizer, self.max_tokens) for text in texts]
        longer = self.tokenizer(starts, truncation=True, max_length=self.max_tokens + 1)["input_ids"]
        cut = [text for text, ids in zip(texts, longer, strict=True) if len(ids) > self.max_tokens]
        context.report_cut(cut, len(texts), f"are longer than {self.max_tokens} tokens, and were cut")
        return self.tokenizer(starts, truncation=True, max_length=self.max_tokens)["input_ids"]

    def pad(self, tokens: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        return dict(self.tokenizer.pad({"input_ids": list(tokens)}, return_tensors="pt").to(self.model.device))

    def pooled(self, batch: dict[str, torch.Tensor], weights: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        """The mean of the last layer over real tokens. `weights` stand in for the model's own."""
        states = torch.func.functional_call(self.model, weights or {}, kwargs=batch).last_hidden_state.float()
        real = batch["attention_mask"].unsqueeze(-1)
        return (states * real).sum(dim=1) / real.sum(dim=1)

    def autocast(self, context: Context) -> torch.autocast:
        # DeBERTa masks attention with the lowest fp32 number, which bf16 cannot hold.
        enabled = context.precision == "bf16" and self.model.config.model_type != "deberta"
        return torch.autocast(self.model.device.type, torch.bfloat16, enabled=enabled)

    @torch.inference_mode()
    def features(
        self, tokens: Sequence[list[int]], context: Context, weights: dict[str, torch.Tensor] | None = None
    ) -> np.ndarray:
        self.model.eval()
        features = np.empty((len(tokens), self.width), dtype=np.float32)
        done = 0
        for rows in _batches_by_length(tokens):
            with self.autocast(context):
                features[rows] = self.pooled(self.pad([tokens[row] for row in rows]), weights).cpu().numpy()
            done += len(rows)
            context.progress("encode", done, len(tokens))
        return features


def shuffled_batches(rows: int, batch_size: int, epochs: int, min_steps: int, seed: int) -> list[np.ndarray]:
    """Whole epochs, and more of them where few rows would make too few steps."""
    random = np.random.default_rng(seed)
    per_epoch = -(-rows // batch_size)
    rounds = max(epochs, -(-min_steps // per_epoch))
    return [batch for _ in range(rounds) for batch in np.array_split(random.permutation(rows), per_epoch)]


def _batches_by_length(tokens: Sequence[list[int]]) -> Iterator[list[int]]:
    order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
    start = 0
    while start < len(order):
        size = max(TOKENS_PER_BATCH // len(tokens[order[start]]), 1)
        yield order[start : start + size]
        start += size
