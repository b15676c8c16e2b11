"""A frozen sentence embedder behind a disk cache."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.context import Embedder
from cbmbench.cache.database import Database
from cbmbench.errors import CbmbenchError, InputError
from cbmbench.files import digest
from cbmbench.models.checkpoints import Checkpoint, find_checkpoint
from cbmbench.models.local.backend import unload_language_models
from cbmbench.models.onnx_graph import BertEmbedder
from cbmbench.models.runtime import batches_by_length, choose_device, emulate_if_needed, torch_dtype
from cbmbench.models.tokens import (
    CHARACTERS_EXAMINED,
    in_other_scripts,
    text_start,
    transformers_tokenizer,
    unreadable,
)
from cbmbench.models.training import freeze_word_embeddings

# On a CPU, small batches are faster: they hold less padding, and stay in its cache.
CPU_BATCH_TOKENS = 512
GPU_BATCH_TOKENS = 8192
ONNX_TEXTS_AT_ONCE = 512
_E5_NAME = re.compile(r"\be5-(small|base|large)(?!.*instruct)")
_E5_CARD = b'should start with "query: "'
MAX_TOKENS = 2**17  # a static embedder has no limit of its own


@dataclass(frozen=True)
class CachedEmbedder(Embedder):
    _identity: ModelIdentity
    _device: str
    _vectors: Database
    _tracker: Tracker
    _reported_cuts: set[str]
    _rows_are_public: bool

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return self.encode([""])[:0]
        # The revision stands for the weights, so a moved model folder keeps its vectors.
        prompt = self._identity.prompt or ""
        keys = {text: digest([self._identity.revision, self._identity.precision, prompt + text]) for text in texts}
        found = self._vectors.get_many(keys.values())
        missing = [text for text, key in keys.items() if key not in found]
        if missing:
            found |= self._compute(missing, keys)
        cut = {text for text, key in keys.items() if found[key][0]}
        self._tracker.cut_texts |= cut
        # A training loop embeds the same shots in every step.
        if new := {keys[text] for text in cut} - self._reported_cuts:
            self._reported_cuts.update(new)
            self._tracker.warn_of_texts(cut, len(keys), "are longer than the embedder reads, and were cut")
        if self._tracker.phase_name == "predict":  # new texts have not been through a run's check
            self._warn_of_unknown_scripts(list(keys))
        return np.stack([np.frombuffer(found[keys[text]], dtype="<f4", offset=1) for text in texts])

    def in_fp32(self) -> "CachedEmbedder":
        return replace(self, _identity=replace(self._identity, precision="fp32"))

    def unreported(self) -> "CachedEmbedder":
        """For the harness's own look at a text, whose cuts say nothing about what the method has read."""
        return replace(self, _tracker=Tracker(quiet=True), _reported_cuts=set())

    def trainable_copy(self) -> Any:
        unload_language_models()
        model = _load(self._identity, "fp32", self._device)
        if not self._rows_are_public:
            freeze_word_embeddings(model)
        return model

    def _warn_of_unknown_scripts(self, texts: list[str]) -> None:
        if foreign := in_other_scripts([text[:CHARACTERS_EXAMINED] for text in texts]):
            tokenizer = _tokenizer(self._identity, self._device)
            self._tracker.warn_of_texts(
                unreadable(foreign, tokenizer), len(texts), "are in a script that the embedder does not know"
            )

    def _compute(self, texts: list[str], keys: dict[str, str]) -> dict[str, bytes]:
        """A stored value is one byte, set if the text was truncated, and then the vector."""
        stored: dict[str, bytes] = {}
        run = _in_onnx if self._identity.precision == "int8" else partial(_in_torch, device=self._device)
        for batch, vectors, are_cut in run(self._identity, texts):
            if not np.isfinite(vectors).all():
                raise CbmbenchError("The embedder gave vectors that are not finite. Try --precision fp32.")
            values = zip(batch, are_cut, vectors.astype("<f4"), strict=True)
            stored |= self._vectors.add_many({keys[text]: bytes([cut]) + row.tobytes() for text, cut, row in values})
            self._tracker.progress("embed", len(stored), len(texts))
        return stored


# Some texts, their unit vectors, and whether each was cut.
Batches = Iterator[tuple[list[str], np.ndarray, list[bool]]]


def _in_torch(identity: ModelIdentity, texts: list[str], device: str) -> Batches:
    model = _shared_model(identity, device)
    tokenizer, limit = transformers_tokenizer(model), min(model.max_seq_length, MAX_TOKENS)
    starts = [text_start(text, tokenizer, limit) for text in texts]
    lengths = [len(tokenizer(start, truncation=True, max_length=limit + 1)["input_ids"]) for start in starts]
    for batch in batches_by_length(lengths, CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS):
        vectors = model.encode([starts[at] for at in batch], batch_size=len(batch), show_progress_bar=False)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        yield [texts[at] for at in batch], vectors, [lengths[at] > limit for at in batch]


def _in_onnx(identity: ModelIdentity, texts: list[str]) -> Batches:
    for start in range(0, len(texts), ONNX_TEXTS_AT_ONCE):
        batch = texts[start : start + ONNX_TEXTS_AT_ONCE]
        vectors, are_cut = _onnx_encoder(identity).encode(batch)
        yield batch, vectors, are_cut


def bert_embedder(identity: ModelIdentity) -> BertEmbedder:
    """Of an embedder that runs in int8."""
    if (found := BertEmbedder.of(find_checkpoint(identity.model, identity.revision))) is None:
        raise InputError(f"{identity.model} cannot run in int8. Give --precision fp32.")
    return replace(found, prompt=identity.prompt or found.prompt)


@lru_cache(maxsize=2)
def _onnx_encoder(identity: ModelIdentity) -> Any:
    from cbmbench.models.onnx_encoder import OnnxEncoder

    found = bert_embedder(identity)
    return OnnxEncoder(found.graph(), found.folder / "tokenizer.json", found.max_tokens, found.prompt)


def _tokenizer(identity: ModelIdentity, device: str) -> Any:
    if identity.precision != "int8":
        return transformers_tokenizer(_shared_model(identity, device))
    from transformers import AutoTokenizer

    return find_checkpoint(identity.model, identity.revision).load(AutoTokenizer)


@lru_cache(maxsize=2)
def _shared_model(identity: ModelIdentity, device: str) -> Any:
    return _load(identity, str(identity.precision), device)


def _load(identity: ModelIdentity, precision: str, device: str) -> Any:
    emulate_if_needed(precision, device)
    checkpoint = find_checkpoint(identity.model, identity.revision)
    model = checkpoint.load_sentence_transformer(choose_device(device), dtype=torch_dtype(precision))
    if identity.prompt:  # as its default, so that a tuned copy is saved with it
        model.prompts["cbmbench"], model.default_prompt_name = identity.prompt, "cbmbench"
    return model


def missing_prompt(checkpoint: Checkpoint) -> str | None:
    """The prompt that an embedder expects, unless it applies one by default."""
    settings = checkpoint.embedder_settings()
    if settings.get("default_prompt_name"):
        return None
    prompts = {name.lower(): prompt for name, prompt in (settings.get("prompts") or {}).items()}
    prompt = prompts.get("classification") or prompts.get("query")
    # A query prompt that states a retrieval task, as Qwen3-Embedding's does, fits neither texts nor concepts.
    if prompt and (prompts.get("classification") or not prompt.startswith("Instruct:")):
        return prompt
    # The e5 models state theirs only in their model cards.
    card = checkpoint.folder / "README.md"
    is_e5 = _E5_NAME.search(checkpoint.name) or (
        not checkpoint.on_hub and card.is_file() and _E5_CARD in card.read_bytes()
    )
    return "query: " if is_e5 else None
