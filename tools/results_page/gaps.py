"""Differences between two methods' cells, which have the same seeds. None where a result lacks what one needs."""

from collections.abc import Collection, Sequence
from itertools import product

import numpy as np
import pandas as pd

from cbmbench.metrics.statistics import (
    Gap,
    effective_size,
    gap_over_seeds,
    mean_over_draws,
    outcomes,
    paired_gap,
    unpaired_gap,
)
from cbmbench.results.cells import StoredCell
from cbmbench.results.schema import Result
from cbmbench.tables.leaderboard import outcomes_of

Cells = Sequence[StoredCell]

WHOLE_TEST_SPLITS = {"sst2": 1821, "agnews": 7600}


def accuracy(ours: Cells, rival: Cells) -> Gap:
    if (gap := paired_gap(outcomes_of(ours), outcomes_of(rival))) is None:
        raise ValueError(f"{ours[0].folder} and {rival[0].folder} have no seed and row in common.")
    return gap


def fewer_concepts(ours: Cells, rival: Cells) -> Gap:
    pairs = zip(ours, rival, strict=True)
    return gap_over_seeds([other.summary()["n_concepts"] - cell.summary()["n_concepts"] for cell, other in pairs])


def requests_saved(ours: Cells, _: Cells) -> Gap:
    texts = WHOLE_TEST_SPLITS[ours[0].result.dataset]
    return gap_over_seeds([texts - cell.summary()["calls"] - cell.summary()["judgements"] for cell in ours])


def detection(ours: Cells, rival: Cells) -> Gap | None:
    """On the concepts that both have."""
    return _detection(ours, rival, shared=True)


def detection_of_the_chosen(ours: Cells, rival: Cells) -> Gap | None:
    """Each on its own concepts, for variants that differ only in which they choose."""
    return _detection(ours, rival, shared=False)


def interventions(ours: Cells, _: Cells) -> Gap | None:
    if any(cell.result.metrics.reference_labels != "people" for cell in ours):
        return None
    curves = np.array([cell.result.metrics.accuracy_by_interventions for cell in ours])
    labelled = max(score.texts or 0 for score in ours[0].result.human_concept_scores)
    return unpaired_gap(
        curves[:, -1].tolist(), curves[:, 0].tolist(), min(labelled, effective_size(ours[0].text_ids()))
    )


def pseudo_values(codes: np.ndarray) -> np.ndarray:
    """The jackknife's value for each text, from (texts, concepts) of `Result.bank_outcomes`. Their mean is %c."""
    kinds = codes[:, :, None] == np.arange(4)
    without_each = _two_sided_f1(kinds.sum(axis=0) - kinds)
    return _two_sided_f1(kinds.sum(axis=0)) + (len(codes) - 1) * (without_each.mean() - without_each)


def _two_sided_f1(counts: np.ndarray) -> np.ndarray:
    """From counts of shape (…, concepts, outcomes)."""
    right, wrong = 2 * counts[..., [0, 3]], counts[..., [1]] + counts[..., [2]]
    with np.errstate(invalid="ignore"):
        return np.nanmean(right / (right + wrong), axis=-1).mean(axis=-1)


def _detection(ours: Cells, rival: Cells, shared: bool) -> Gap | None:
    sides: tuple[list[pd.Series], list[pd.Series]] = [], []
    pairs = product((cell.result for cell in ours), (cell.result for cell in rival))
    for results in (pair for pair in pairs if pair[0].seed == pair[1].seed):
        descriptions = [{concept.description for concept in result.concepts} for result in results]
        compared = (set.intersection if shared else set.union)(*descriptions)
        if not compared or not all(result.bank_outcomes for result in results):
            return None
        for side, result in zip(sides, results, strict=True):
            side.append(_by_text(result, compared))
    return paired_gap(*map(mean_over_draws, sides))


def _by_text(result: Result, descriptions: Collection[str]) -> pd.Series:
    """Every seed has the same judged texts, in the same order."""
    concepts = zip(result.concepts, result.bank_outcomes, strict=True)
    codes = np.array([list(map(int, digits)) for concept, digits in concepts if concept.description in descriptions]).T
    return outcomes(result.seed, list(map(str, range(len(codes)))), pseudo_values(codes).tolist())
