"""Local annotators that read a text and a concept in one pass: yes-or-no models and NLI classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import torch
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

from cbmbench.cache.answers import StoredAnswer
from cbmbench.errors import CbmbenchError
from cbmbench.models.annotator import PAIR_PROMPT
from cbmbench.models.backend import Pair
from cbmbench.models.checkpoints import Checkpoint
from cbmbench.models.local.loading import load_packed
from cbmbench.models.runtime import batches_by_length

T = TypeVar("T")
Token = tuple[int, int]  # its id, and whether it is of the first or the second text

MAX_TOKENS = 512
ENCODER_BATCH_TOKENS, ENCODER_LEAST_SHARE = 512, 0.92
MOST_CHARACTERS_A_TOKEN = 64
PACKED = ("t5", "bart", "bert", "roberta", "deberta-v2")
NLI_LABELS = ("entailment", "neutral", "contradiction")


def cut_to_fit(text: str, encode: Callable[[str], list[T]], limit: int) -> tuple[list[T], bool]:
    """Shorten the text, never the question around it. Also says whether it had to."""
    kept = min(len(text), MOST_CHARACTERS_A_TOKEN * limit)
    while len(tokens := encode(text[:kept])) > limit:
        if not kept:
            raise CbmbenchError(f"A concept is longer than the {limit} tokens that the annotator reads. Shorten it.")
        kept = min(kept - 1, kept * limit * 19 // (len(tokens) * 20))
    return tokens, kept < len(text)


def first_tokens(tokenizer: Any, word: str) -> list[int]:
    return sorted({tokenizer.encode(form, add_special_tokens=False)[0] for form in (word, word.title())})


def yes_margin(logits: torch.Tensor, yes: list[int], no: list[int]) -> float:
    return round(float(logits[yes].logsumexp(0) - logits[no].logsumexp(0)), 2)


class _Scorer(ABC):
    loader: ClassVar[Any]
    least_share = 0.85  # of a batch's longest text; below it, padding costs more than another batch

    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        self._tokenizer = checkpoint.load(AutoTokenizer)
        self._model = load_packed(
            checkpoint, self.loader, precision, device, lambda config: config.model_type in PACKED
        )
        self._has_token_types = checkpoint.config.get("type_vocab_size", 0) > 1

    def score(self, pairs: Sequence[Pair]) -> Iterator[dict[str, StoredAnswer]]:
        encoded = [self._fitted(pair) for pair in pairs]
        for batch in batches_by_length([len(ids) for ids, _ in encoded], least_share=self.least_share):
            names = ["input_ids", *(name for name in ["token_type_ids"] if self._has_token_types)]
            columns = {
                name: [[token[part] for token in encoded[at][0]] for at in batch] for part, name in enumerate(names)
            }
            inputs = self._tokenizer.pad(columns, padding_side="right", return_tensors="pt")
            with torch.inference_mode():
                scores = self._scores(inputs.to(self._model.device))
            entries: dict[str, StoredAnswer] = {}
            for at, score in zip(batch, scores, strict=True):
                entries[pairs[at].key] = {"score": score, "tokens": [len(encoded[at][0]), 1]}
                if encoded[at][1]:
                    entries[pairs[at].key]["shortened"] = True
            yield entries

    def _logits(self, inputs: Any) -> torch.Tensor:
        return self._model(**inputs).logits

    def _fitted(self, pair: Pair) -> tuple[list[Token], bool]:
        return cut_to_fit(pair.text, lambda text: self._encode(text, pair.concept), MAX_TOKENS)

    @abstractmethod
    def _encode(self, text: str, concept: str) -> list[Token]: ...

    @abstractmethod
    def _scores(self, inputs: Any) -> list[list[float]]: ...


class YesNoScorer(_Scorer):
    loader = AutoModelForSeq2SeqLM
    least_share = 0  # the decoder costs as much for one pair as for many, so only the encoder's batches are even

    def _encode(self, text: str, concept: str) -> list[Token]:
        return [
            (token, 0)
            for token in self._tokenizer.encode(PAIR_PROMPT.format(text=text, concept=concept), verbose=False)
        ]

    def _scores(self, inputs: Any) -> list[list[float]]:
        yes, no = first_tokens(self._tokenizer, "yes"), first_tokens(self._tokenizer, "no")
        return [[yes_margin(row, yes, no)] for row in self._logits(inputs).float()]

    def _logits(self, inputs: Any) -> torch.Tensor:
        ids, mask, config = inputs["input_ids"], inputs["attention_mask"], self._model.config
        lengths, states = mask.sum(1).tolist(), None
        even = batches_by_length(lengths, ENCODER_BATCH_TOKENS, ENCODER_LEAST_SHARE)
        for rows in even if ids.is_cpu else [list(range(len(ids)))]:
            end = max(lengths[row] for row in rows)
            read = self._model.get_encoder()(input_ids=ids[rows, :end], attention_mask=mask[rows, :end])[0]
            states = read.new_zeros(*ids.shape, read.shape[-1]) if states is None else states
            states[rows, :end] = read
        start = torch.full_like(ids[:, :1], config.decoder_start_token_id)
        decoded = self._model(encoder_outputs=(states,), attention_mask=mask, decoder_input_ids=start, use_cache=False)
        return decoded.logits[:, 0]


class EntailmentScorer(_Scorer):
    loader = AutoModelForSequenceClassification

    def _encode(self, text: str, concept: str) -> list[Token]:
        encoded = self._tokenizer(text, concept, return_token_type_ids=True, verbose=False)
        return list(zip(encoded["input_ids"], encoded["token_type_ids"], strict=True))

    def _scores(self, inputs: Any) -> list[list[float]]:
        columns = {name.lower(): at for at, name in self._model.config.id2label.items()}
        logits = self._logits(inputs).float()
        if len(columns) == 2:
            logits = logits[:, [columns["entailment"]]] - logits[:, [1 - columns["entailment"]]]
        else:
            logits = logits[:, [columns[name] for name in NLI_LABELS]]
        return [[round(logit, 2) for logit in row] for row in logits.tolist()]
