"""Accuracy and macro-F1. An unparsed prediction is wrong."""

from collections.abc import Sequence


def accuracy(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    return sum(label == guess for label, guess in zip(gold, predicted, strict=True)) / len(gold)


def macro_f1(gold: Sequence[str], predicted: Sequence[str | None]) -> float:
    """Over the classes among `gold`."""
    from sklearn.metrics import f1_score

    guesses = [guess or "" for guess in predicted]  # no class has the empty name
    return float(f1_score(gold, guesses, labels=sorted(set(gold)), average="macro", zero_division=0))
