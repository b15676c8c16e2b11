"""Guess the classes of unlabelled texts, from the shots and from what the annotator makes of the classes' names."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, logit, softmax

from cbmbench import Context, Task
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.toolkit import guess_classes

STEP = "guess classes"
CANDIDATES, LEAST_CHANCE = 3, 0.02
MOST_SHOTS, MOST_UNLABELLED, WORDS_READ = 100, 1500, 60
# The tuned embedder is sure of itself for good reason only in part, and so is a weight that few shots gave.
WEIGHT_PENALTY, TRUST, LEAST_WEIGHT = 2.0, 0.7, 0.05
SUREST = 1e-4


def guesses_of(task: Task, params: AnchorCBMParams, context: Context) -> np.ndarray:
    """Class probabilities of the unlabelled texts. The annotator counts as far as it is right about the shots."""
    guesses = guess_classes(task, params, context)
    if not params.ask_classes or (weight := _weight_of_annotator(task, context)) < LEAST_WEIGHT:
        return guesses
    is_candidate = (guesses >= np.sort(guesses, axis=1)[:, -CANDIDATES:][:, :1]) & (guesses >= LEAST_CHANCE)
    rows = np.flatnonzero(is_candidate.sum(axis=1) > 1)[:MOST_UNLABELLED]
    odds = _log_odds(task, [task.unlabelled_texts[row] for row in rows], is_candidate[rows], context)
    joined = np.where(is_candidate[rows], np.log(guesses[rows].clip(SUREST)) + TRUST * weight * odds, -np.inf)
    guesses[rows] = softmax(joined, axis=1)
    return guesses


def class_statement(name: str) -> str:
    return f'The category of the text is "{name.replace("_", " ")}".'


def opening(text: str) -> str:
    return " ".join(text.split()[:WORDS_READ])


def _weight_of_annotator(task: Task, context: Context) -> float:
    """The factor under which its log-odds best pick each shot's class among that and the nearest others."""
    from scipy.optimize import minimize_scalar

    vectors, targets = context.embedder.in_fp32().encode(task.texts), task.targets
    rows = np.random.default_rng(0).permutation(len(targets))[:MOST_SHOTS]
    means = np.stack([vectors[targets == target].mean(axis=0) for target in range(len(task.classes))])
    is_own = np.eye(len(means), dtype=bool)[targets[rows]]
    nearness = np.where(is_own, np.inf, vectors[rows] @ means.T)
    is_candidate = nearness >= np.sort(nearness, axis=1)[:, -CANDIDATES:][:, :1]
    odds = _log_odds(task, [task.texts[row] for row in rows], is_candidate, context)

    def loss(weight: float) -> float:
        logs = log_softmax(np.where(is_candidate, weight * odds, -np.inf), axis=1)
        return WEIGHT_PENALTY * weight**2 - logs[is_own].sum()

    return float(minimize_scalar(loss, bounds=(0, 2), method="bounded").x)


def _log_odds(task: Task, texts: Sequence[str], is_asked: np.ndarray, context: Context) -> np.ndarray:
    """(texts, classes), and 0 where a pair is not asked."""
    groups = [
        ([opening(texts[row]) for row in np.flatnonzero(rows).tolist()], [class_statement(name)])
        for name, rows in zip(task.classes, is_asked.T, strict=True)
    ]
    odds = np.zeros(is_asked.shape)
    for target, answers in enumerate(context.annotator.probabilities(groups, STEP)):
        odds[is_asked[:, target], target] = logit(answers.reshape(-1).clip(SUREST, 1 - SUREST))
    return odds
