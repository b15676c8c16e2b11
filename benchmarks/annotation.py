"""The default annotator and judge on CEBaB, against ONNX Runtime and OpenVINO in the same precision."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import Figure, in_own_process, in_turns
from benchmarks.runtimes import INPUTS, RUNTIMES, Forward, exported
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.metrics.scores import concept_scores, mean_scores
from cbmbench.models.annotator import margin
from cbmbench.models.backend import Pair
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local.backend import kind_of
from cbmbench.models.local.scorers import EntailmentScorer, YesNoScorer
from cbmbench.models.runtime import language_model_precision
from cbmbench.runner.judges import LabelledTexts
from cbmbench.workspace.settings import DEFAULT_ANNOTATOR, DEFAULT_JUDGE

MODELS = {"annotator": DEFAULT_ANNOTATOR.removeprefix("local:"), "judge": DEFAULT_JUDGE.removeprefix("local:")}
TEXTS = 150
PAIRS_A_TURN = 128


class Logits(torch.nn.Module):
    """transformers' own model, without cbmbench's shortcuts."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = find_checkpoint(name).load(scorer_type(name).loader, dtype=torch.float32)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if not self.model.config.is_encoder_decoder:
            return self.model(ids, mask).logits
        start = torch.full_like(ids[:, :1], self.model.config.decoder_start_token_id)
        return self.model(ids, mask, decoder_input_ids=start, use_cache=False).logits


def in_runtime(scorer: Any, forward: Forward) -> Any:
    scorer = copy(scorer)
    scorer.least_share = EntailmentScorer.least_share  # these run the encoder and the decoder as one
    scorer._logits = lambda inputs: torch.tensor(forward(*(inputs[name].numpy() for name in INPUTS))).flatten(1)
    return scorer


def scorer_type(name: str) -> Any:
    return YesNoScorer if kind_of(find_checkpoint(name)) == "yes-no" else EntailmentScorer


def compare(role: str, data_dir: Path) -> Iterator[Figure]:
    name, sample = MODELS[role], LabelledTexts(load_dataset(find_config("cebab"), data_dir), TEXTS)
    precision = language_model_precision("auto", "cpu", name)
    known = ~np.isnan(sample.labels)
    pairs = [Pair(f"{row} {at}", sample.texts[row], sample.concepts[at].description) for row, at in np.argwhere(known)]

    def margins(scorer: Any, some: list[Pair]) -> list[float]:
        entries = {key: entry for batch in scorer.score(some) for key, entry in batch.items()}
        return [margin(entries[pair.key]["score"], name) for pair in some]

    def kappa(found: list[float]) -> float:
        table = np.zeros(known.shape)
        table[known] = found
        scores = concept_scores([c.name for c in sample.concepts], table, table > 0, sample.labels, sample.classes)
        return mean_scores([score for score in scores if score.auc is not None])["kappa"]

    exact = margins(scorer_type(name)(find_checkpoint(name), "fp32", "cpu"), pairs)
    files = in_own_process(exported, name, "int8" if precision == "int8" else "fp32", partial(Logits, name))
    scorers = {"ours": scorer_type(name)(find_checkpoint(name), precision, "cpu")}
    for (runtime, load), file in zip(RUNTIMES.items(), files, strict=True):
        scorers[runtime] = in_runtime(scorers["ours"], load(file))
    found, rates = in_turns({key: partial(margins, scorer) for key, scorer in scorers.items()}, pairs, PAIRS_A_TURN)

    peers = ", ".join(f"{runtime} {rates[runtime]:.1f}" for runtime in RUNTIMES)
    source = f"{rates['ours']:.1f} pairs a second in {precision}; {peers}"
    yield Figure(f"The {role}, times as fast", rates["ours"] / max(map(rates.get, RUNTIMES)), source, at_least=1)
    peers = ", ".join(f"{runtime} {kappa(found[runtime]):.3f}" for runtime in RUNTIMES)
    source = f"{kappa(found['ours']):.3f} against {kappa(exact):.3f}, {len(pairs)} pairs; {peers}"
    yield Figure("… kappa with people, less fp32's", kappa(found["ours"]) - kappa(exact), source, at_least=-0.02)


def measure(data_dir: Path) -> Iterator[Figure]:
    for role in MODELS:
        yield from compare(role, data_dir)
