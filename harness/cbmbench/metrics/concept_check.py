"""Whether a concept's activation means its name, decided from the judge's reading of a few chosen texts."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, computed_field, model_validator

from cbmbench.metrics.scores import auc


class Round(NamedTuple):
    """After so many `texts` with a high activation and as many with a low one, the AUCs that end the reading."""

    texts: int
    passes_from: float
    fails_below: float


ROUNDS = Round(4, 1.0, 0.3), Round(8, 0.89, 0.45), Round(14, 0.8, 0.52), Round(24, 0.67, 0.58)
FEWEST_HIGH, FEWEST_FOUND, FEWEST_LOW = 3, 2, 2
LAST_CHANCE = 0.72  # the AUC that passes where there are no more texts to read
NEARLY_ALL = 0.85

Verdict = Literal["passed", "failed", "undecided", "unchecked"]
# Gets the rows to read for each concept's column, and gives their margins, which are above 0 where they show it.
Judge = Callable[[dict[int, list[int]]], list[np.ndarray]]

CONFIRMED = "found where the activation is high, and seldom where it is low"
NOT_FOUND = "seldom found where the model calls it present"
SAME_IN_CLASS = "found about as often in texts of the same class with a low activation"
TOO_RARE = "too few texts show it"
WHOLE_CLASS = "nearly every text of its class shows it, so it cannot be told from that class"
UNCLEAR = "the judge's answers leave it open"
OVERRULED = "set in the concept sheet"


class ConceptCheck(BaseModel):
    """The judge read so many `texts`, and `found` the concept in so many."""

    name: str
    verdict: Verdict
    cause: str = ""
    texts: int
    found: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @model_validator(mode="before")
    @classmethod
    def _with_verdict(cls, stored: Any) -> Any:
        """0.2.0 stored only whether it `passed`."""
        return stored if "verdict" in stored else stored | {"verdict": "passed" if stored["passed"] else "failed"}


class Compared(NamedTuple):
    """A concept's highest activations, and for each a low one of the same class, as far as there are any."""

    high: list[int]
    low: list[int]


def compared_rows(activations: np.ndarray, detected: np.ndarray, labels: np.ndarray) -> Compared:
    """Low ones come from the lower half of their class, so a mere measure of the class gains nothing from them."""
    ranked = np.argsort(-activations.round(4), kind="stable")
    high = ranked[: np.clip(detected.sum(), FEWEST_HIGH, ROUNDS[-1].texts)].tolist()
    random, waiting = np.random.default_rng(0), {}
    for label in dict.fromkeys(labels[high].tolist()):
        members = ranked[labels[ranked] == label]
        waiting[label] = [
            row for row in random.permutation(members[len(members) * 6 // 10 :]).tolist() if row not in high
        ]
    return Compared(high, [waiting[label].pop() for label in labels[high].tolist() if waiting[label]])


def check_concepts(
    names: Sequence[str], activations: np.ndarray, detected: np.ndarray, labels: Sequence[str], judge: Judge
) -> list[ConceptCheck]:
    """The arrays are (texts, concepts). The judge reads on for a concept only while its verdict is open."""
    classes = np.array(labels)
    compared = [compared_rows(*columns, classes) for columns in zip(activations.T, detected.T, strict=True)]
    margins: list[dict[int, float]] = [{} for _ in names]
    checks: dict[int, ConceptCheck] = {}
    for this in ROUNDS:
        to_read = {at: [side[: this.texts] for side in compared[at]] for at in range(len(names)) if at not in checks}
        unread = {
            at: [row for side in sides for row in side if row not in margins[at]] for at, sides in to_read.items()
        }
        for at, answers in zip(unread, judge(unread), strict=True):
            margins[at] |= zip(unread[at], answers.tolist(), strict=True)
            high, low = (np.array([margins[at][row] for row in side]) for side in to_read[at])
            is_last = this.texts >= len(compared[at].high)
            if ending := _verdict(high, low, this, is_last, is_rare=detected[:, at].sum() < FEWEST_HIGH):
                found = sum(margin > 0 for margin in margins[at].values())
                checks[at] = ConceptCheck(
                    name=names[at], verdict=ending[0], cause=ending[1], texts=len(margins[at]), found=found
                )
    return [checks[at] for at in range(len(names))]


def _verdict(
    high: np.ndarray, low: np.ndarray, this: Round, is_last: bool, is_rare: bool
) -> tuple[Verdict, str] | None:
    """From the judge's margins, or None if it should read on."""
    found, is_first = int((high > 0).sum()), this is ROUNDS[0]
    if found < FEWEST_FOUND:
        if is_rare:
            return "undecided", TOO_RARE
        return ("failed", NOT_FOUND) if is_last or (not is_first and not found) else None
    if len(low) < FEWEST_LOW:
        return ("undecided", TOO_RARE) if is_last else None
    separation = auc(np.arange(len(high) + len(low)) < len(high), np.concatenate([high, low])) or 0.0
    if separation >= (min(this.passes_from, LAST_CHANCE) if is_last else this.passes_from) and found >= (low > 0).sum():
        return "passed", CONFIRMED
    if separation >= this.fails_below and not is_last:
        return None
    if min((high > 0).mean(), (low > 0).mean()) >= NEARLY_ALL:
        return ("undecided", WHOLE_CLASS) if is_last or not is_first else None
    if separation < this.fails_below and not is_rare:
        return "failed", SAME_IN_CLASS
    return ("undecided", TOO_RARE if len(high) <= ROUNDS[1].texts else UNCLEAR)


def verdicts_of(checks: Sequence[ConceptCheck], count: int) -> list[Verdict]:
    """A model without `checks` is unchecked."""
    return [check.verdict for check in checks] if checks else ["unchecked"] * count


def unmatched_share(margins: np.ndarray, checks: Sequence[ConceptCheck]) -> np.ndarray:
    """For each text, the failed concepts' share in all that moves the winner's lead, for it or against it."""
    sizes = np.abs(margins)
    return sizes[:, [check.verdict == "failed" for check in checks]].sum(axis=1) / sizes.sum(axis=1).clip(1e-12)
