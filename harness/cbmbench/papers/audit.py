"""How steady the annotator is on a model's concepts, and the sheet on which people rate them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from cbmbench.api.llm import Work
from cbmbench.api.method import ConceptMethod
from cbmbench.data.readers import read_records
from cbmbench.data.records import Source
from cbmbench.data.sampling import ranked_by_class
from cbmbench.errors import InputError
from cbmbench.files import digest, write_text
from cbmbench.formats import BYTE_ORDER_MARK, as_csv
from cbmbench.results.schema import CELLS_FOLDER
from cbmbench.runner.cell import Cell
from cbmbench.runner.estimate import LONG_DESCRIPTION
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.model_files import read_model
from cbmbench.workspace.workspace import Workspace

Ratings = Mapping[str, Sequence[float]]
YES_OR_NO = {"yes": 1.0, "no": 0.0}
ONE_TO_FIVE = {text: float(number) for number in range(1, 6) for text in (f"{number}", f"{number}.0")}

STEP = "audit annotation"
TEXTS_A_CLASS = 2
CONCEPTS_SHOWN = 3
TRIALS = 3
TEMPERATURE = 0.7


@dataclass(frozen=True)
class Question:
    """`verdict` is the annotator's own answer to a yes-or-no question. It is not on the sheet."""

    cell: str
    text: str
    wording: str
    verdict: bool | None = None

    @property
    def id(self) -> str:
        return f"{'e' if self.verdict is None else 'p'}-{digest([self.cell, self.text, self.wording])[:10]}"


def write_sheet(questions: Sequence[Question], folder: Path) -> Path:
    """Named after its questions and never written twice, since someone may be filling it in."""
    path = folder / f"rating-sheet-{digest([question.id for question in questions])[:6]}.csv"
    if not path.exists():
        # Yes-or-no questions come first: the others show what the model thinks.
        ordered = sorted(questions, key=lambda question: question.verdict is None)
        rows = [[question.id, question.text, question.wording, ""] for question in ordered]
        write_text(path, BYTE_ORDER_MARK + as_csv(["id", "text", "question", "answer"], rows))
    return path


def read_ratings(files: Sequence[Path]) -> Ratings:
    """One file a rater. Unanswered questions are passed over."""
    ratings: dict[str, list[float]] = {}
    for file in files:
        source = Source(file, ["id"], "answer")
        for record in read_records(source):
            question, answer = (text.strip().casefold() for text in (record.text, record.label))
            allowed, hint = (YES_OR_NO, "yes or no") if question.startswith("p-") else (ONE_TO_FIVE, "1 to 5")
            if answer and answer not in allowed:
                raise InputError(f"{source.place} {record.number} has the answer '{answer[:20]}'. Write {hint}.")
            if answer:
                ratings.setdefault(question, []).append(allowed[answer])
    return ratings


def mean_rating(questions: Sequence[Question], ratings: Ratings) -> float | None:
    means = [fmean(ratings[q.id]) for q in questions if q.verdict is None and q.id in ratings]
    return fmean(means) if means else None


def agreement(questions: Sequence[Question], ratings: Ratings) -> float | None:
    """With the raters' majority. Questions on which they tie are left out."""
    shares = [(fmean(ratings[q.id]), q.verdict) for q in questions if q.verdict is not None and q.id in ratings]
    agreed = [(share > 0.5) == verdict for share, verdict in shares if share != 0.5]
    return fmean(agreed) if agreed else None


@dataclass(frozen=True)
class Audit:
    consistency: float
    questions: list[Question]


def audit(cell: Cell, run: Path, workspace: Workspace) -> Audit:
    context = cell.context(workspace)
    with context.tracker.phase("judge"):
        return _audit(cell, run / CELLS_FOLDER / cell.id, context)


def _audit(cell: Cell, folder: Path, context: CellContext) -> Audit:
    method, texts = read_model(folder / "model")[0], _texts(cell)
    if not isinstance(method, ConceptMethod):
        raise InputError(f"{cell.variant.method} has no concepts to audit.")
    activations = method.activations(texts, context)
    labels, shares = method.decide(activations).labels, method.contributions(activations)
    random, asked, evidence = np.random.default_rng(cell.seed), [], []
    for number, (text, label) in enumerate(zip(texts, labels, strict=True)):
        best = np.argsort(-shares[number, :, cell.sample.task.classes.index(str(label))])[:CONCEPTS_SHOWN].tolist()
        shown = " ".join(f"({rank}) {method.concepts[at].description}" for rank, at in enumerate(best, start=1))
        evidence.append(Question(cell.id, text, f"How well does this justify the class '{label}', 1 to 5? {shown}"))
        # Every other concept is drawn at random, so that "yes" is not always right.
        asked.append(method.concepts[int(random.integers(len(method.concepts))) if number % 2 else best[0]].description)

    concepts = list(dict.fromkeys(asked))
    verdicts = context.annotator.annotate([(texts, concepts)], STEP)[0]
    presence = [
        Question(cell.id, text, f"Does the text show this, yes or no? {concept}", row[concepts.index(concept)] == 1)
        for text, concept, row in zip(texts, asked, verdicts.tolist(), strict=True)
    ]
    trials = np.array(
        [context.annotator_client().sample((texts, concepts), STEP, TEMPERATURE, n) for n in range(TRIALS)]
    )
    return Audit(float((trials == trials[0]).all(axis=0).mean()), presence + evidence)


def audit_work(cell: Cell, context: CellContext) -> Work:
    texts = _texts(cell)
    concepts = [f"{number} {LONG_DESCRIPTION}" for number in range(len(texts))]
    return context.annotator.estimate([(texts, concepts)], STEP).times(0, 1 + TRIALS)


def _texts(cell: Cell) -> list[str]:
    ranked = ranked_by_class(cell.sample.evaluation, cell.seed)
    return [row.text for rows in ranked.values() for row in rows[:TEXTS_A_CLASS]]
