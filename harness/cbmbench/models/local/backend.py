"""Gets answers and scores from embedded models, each loaded once a process."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.errors import InputError
from cbmbench.models.backend import AnswerSink, KeyedRequest, Pair
from cbmbench.models.checkpoints import Checkpoint, find_checkpoint

Kind = Literal["decoder", "yes-no", "entailment"]
# Bounds the tokenised prompts and grammars held at once.
ORDERS_AT_ONCE = 1024


def kind_of(checkpoint: Checkpoint) -> Kind:
    config = checkpoint.config
    if {name.lower() for name in config.get("id2label", {}).values()} == {
        "entailment",
        "neutral",
        "contradiction",
    }:
        return "entailment"
    if config.get("is_encoder_decoder"):
        return "yes-no"
    layers = set(config.get("layer_types") or ()) - {"full_attention", "sliding_attention"}
    if not layers and any(name.endswith("ForCausalLM") for name in config.get("architectures", ())):
        return "decoder"
    raise InputError(
        f"{checkpoint.name} cannot run as an embedded LLM or annotator. Choose a chat model with attention "
        "layers alone, a T5-like model or an NLI model; or serve it, and use compatible: with --base-url."
    )


class LocalBackend:
    def __init__(self, identity: ModelIdentity, device: str) -> None:
        self._identity = identity
        self._device = device

    def buy(self, orders: Sequence[KeyedRequest], sink: AnswerSink) -> None:
        budget = sink.store.budget
        while orders:
            sink.store.answers.check_can_buy()
            batch = orders[: budget.calls_allowed(min(len(orders), ORDERS_AT_ONCE))]
            orders = orders[len(batch) :]
            for order, completion in self._model.generate(batch, sink.show_progress):
                budget.take_call()
                sink.keep_answer(order, completion)
                sink.store.ledger.append(
                    sink.entry(input_tokens=completion.input_tokens, output_tokens=completion.output_tokens)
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
                sink.entry(calls=0, judgements=judgements, input_tokens=tokens, output_tokens=judgements)
            )

    @property
    def _model(self) -> Any:
        return _load(self._identity.model, self._identity.revision, self._identity.precision, self._device)


@lru_cache(maxsize=3)  # an LLM, an annotator and a judge
def _load(name: str, revision: str, precision: str, device: str) -> Any:
    from cbmbench.models.local.decoder import Decoder
    from cbmbench.models.local.scorers import EntailmentScorer, YesNoScorer

    checkpoint = find_checkpoint(name, revision)
    loaders: dict[Kind, Any] = {"decoder": Decoder, "yes-no": YesNoScorer, "entailment": EntailmentScorer}
    return loaders[kind_of(checkpoint)](checkpoint, precision, device)
