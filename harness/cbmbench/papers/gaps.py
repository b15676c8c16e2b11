"""Differences between two methods' cells, which have the same seeds. None where a result lacks what one needs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from cbmbench.metrics.statistics import (
    Gap,
    gap_over_seeds,
    mean_over_draws,
    outcomes,
    paired_gap,
)
from cbmbench.results.cells import StoredCell
from cbmbench.results.schema import Result
from cbmbench.tables.leaderboard import outcomes_of

Cells = Sequence[StoredCell]

WHOLE_TEST_SPLITS = {"sst2": 1821, "agnews": 7600, "finaquery": 1760}


def accuracy(ours: Cells, rival: Cells) -> Gap | None:
    return paired_gap(outcomes_of(ours), outcomes_of(rival))


def fewer_concepts(ours: Cells, rival: Cells) -> Gap:
    pairs = zip(ours, rival, strict=True)
    return gap_over_seeds([other.summary()["n_concepts"] - cell.summary()["n_concepts"] for cell, other in pairs])


def requests_saved(ours: Cells, _: Cells) -> Gap:
    texts = WHOLE_TEST_SPLITS[ours[0].result.dataset]
    return gap_over_seeds([texts - cell.summary()["calls"] - cell.summary()["judgements"] for cell in ours])


def detection(ours: Cells, rival: Cells) -> Gap | None:
    """On the concepts that both have."""
    return _detection(ours, rival, shared=True)


def own_detection(ours: Cells, rival: Cells) -> Gap | None:
    """Each on its own concepts, for variants that differ only in which they choose."""
    return _detection(ours, rival, shared=False)


def interventions(ours: Cells, _: Cells) -> Gap | None:
    if not all(cell.result.right_after_interventions for cell in ours):
        return None
    after = [outcomes(cell.result.seed, cell.text_ids(), cell.result.right_after_interventions) for cell in ours]
    return paired_gap(mean_over_draws(after), outcomes_of(ours))


Published = Mapping[str, float]


class Measure(NamedTuple):
    """A `gap` between cells, and the same between two sets of `published` figures, which are by metric."""

    gap: Callable[[Cells, Cells], Gap | None]
    unit: str
    published: Callable[[Published, Published], float | None]


def _lead(metric: str, sign: int = 1) -> Callable[[Published, Published], float | None]:
    return lambda ours, rival: sign * (ours[metric] - rival[metric]) if metric in ours and metric in rival else None


MEASURES = {
    "accuracy": Measure(accuracy, "points", _lead("accuracy")),
    "fewer_concepts": Measure(fewer_concepts, "concepts saved", _lead("n_concepts", -1)),
    "requests_saved": Measure(requests_saved, "requests saved", lambda ours, _: ours["test texts"] - ours["calls:fit"]),
    "detection": Measure(detection, "points of %c", _lead("bank_f1")),
    "own_detection": Measure(own_detection, "points of %c", _lead("bank_f1")),
    "interventions": Measure(interventions, "points", lambda *_: None),
}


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
