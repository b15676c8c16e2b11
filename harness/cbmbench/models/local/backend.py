"""Gets answers and scores from local models, each loaded once a process."""

import gc
import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import psutil

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.errors import InputError
from cbmbench.models.backend import AnswerSink, KeyedRequest, Pair
from cbmbench.models.checkpoints import Checkpoint, find_checkpoint
from cbmbench.models.runtime import choose_device

log = logging.getLogger(__name__)

Kind = Literal["decoder", "yes-no", "entailment"]
# Bounds the tokenised prompts and grammars held at once.
REQUESTS_AT_ONCE = 1024
WORKING_BYTES = 600_000_000  # for one batch, beside the weights
TELLING_TENSORS = {"t5": "decoder.final_layer_norm.weight", "deberta-v2": "pooler.dense.bias"}
ORIGINALS = {
    "4bb880203ec9c938": "google/flan-t5-base",
    "400fa2725f7b2dff": "google/flan-t5-large",
    "d24dac3f34947c82": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
}


def kind_of(checkpoint: Checkpoint) -> Kind:
    config = checkpoint.config
    labels = {name.lower() for name in config.get("id2label", {}).values()}
    if labels == {"entailment", "neutral", "contradiction"} or ("entailment" in labels and len(labels) == 2):
        return "entailment"
    if config.get("is_encoder_decoder"):
        return "yes-no"
    if any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.get("architectures", ())):
        return "decoder"
    raise InputError(
        f"{checkpoint.name} cannot run as a local LLM or annotator. Choose a chat model, a T5-like model or an "
        "NLI model; or serve it, and use compatible: with --base-url."
    )


def engine_version(checkpoint: Checkpoint) -> int | None:
    """2 where version 0.1.0 could get the logits, the thinking switch, the end tokens or the token types wrong."""
    config, kind = checkpoint.config, kind_of(checkpoint)
    if kind == "decoder":
        return None if config.get("model_type") in ("llama", "mistral", "qwen2") else 2
    return 2 if kind == "entailment" and config.get("type_vocab_size", 0) > 1 else None


def known_original(checkpoint: Checkpoint) -> str | None:
    """The hub model that a folder is a copy of, known by one small tensor in any precision."""
    if checkpoint.on_hub or (tensor := TELLING_TENSORS.get(checkpoint.config.get("model_type", ""))) is None:
        return None
    from safetensors import SafetensorError, safe_open

    for file in checkpoint.folder.glob("*.safetensors"):
        with safe_open(file, "pt") as weights, suppress(SafetensorError):
            values = weights.get_tensor(tensor).bfloat16().float().numpy()
            return ORIGINALS.get(hashlib.sha256(values.tobytes()).hexdigest()[:16])
    return None


class LocalBackend:
    def __init__(self, identity: ModelIdentity, device: str) -> None:
        self._identity = identity
        self._device = device

    def buy(self, requests: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        budget = sink.store.budget
        while requests:
            sink.store.answers.check_can_buy()
            batch = requests[: budget.calls_allowed(min(len(requests), REQUESTS_AT_ONCE))]
            requests = requests[len(batch) :]
            for keyed, completion in self._model.generate(batch, sink.show_progress):
                budget.take_call()
                sink.keep_answer(keyed, completion)
                sink.store.ledger.append(
                    sink.ledger_entry(
                        keyed.key, input_tokens=completion.input_tokens, output_tokens=completion.output_tokens
                    )
                )

    def score(self, pairs: Sequence[Pair], sink: AnswerSink) -> None:
        sink.store.answers.check_can_buy()
        judgements = tokens = 0
        try:
            for entries in self._model.score(pairs):
                sink.keep(entries)
                judgements += len(entries)
                tokens += sum(entry["tokens"][0] for entry in entries.values())
        finally:
            sink.store.ledger.append(
                sink.ledger_entry(calls=0, judgements=judgements, input_tokens=tokens, output_tokens=judgements)
            )

    @property
    def _model(self) -> Any:
        return _load(self._identity.model, self._identity.revision, self._identity.precision, self._device)


def unload_language_models() -> None:
    """Training needs their memory. They load again when they are next asked."""
    _load.cache_clear()
    gc.collect()


def make_room(purpose: str, needed: int, device: str) -> None:
    """Unload the language models if so many bytes are not free on the device, and warn if that is not enough."""
    if needed > _free_bytes(device):
        unload_language_models()
    if needed > (free := _free_bytes(device)):
        log.warning(
            "%s needs about %.1f GB of memory, and %.1f GB are free, so the system may stop this run. "
            "Close other programs, or choose a smaller or a hosted model. Finished work is kept.",
            *(purpose, needed / 1e9, free / 1e9),
        )


def _free_bytes(device: str) -> int:
    import torch

    if not (device := choose_device(device)).startswith("cuda"):
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


@lru_cache(maxsize=3)  # an LLM, an annotator and a judge
def _load(name: str, revision: str, precision: str, device: str) -> Any:
    from cbmbench.models.local.decoder import Decoder
    from cbmbench.models.local.demands import bytes_needed
    from cbmbench.models.local.scorers import EntailmentScorer, YesNoScorer

    checkpoint = find_checkpoint(name, revision)
    make_room(name, bytes_needed(name, revision, precision) + WORKING_BYTES, device)
    loaders: dict[Kind, Any] = {"decoder": Decoder, "yes-no": YesNoScorer, "entailment": EntailmentScorer}
    return loaders[kind_of(checkpoint)](checkpoint, precision, device)
