"""The sheet that human raters fill in, and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from cbmbench.data.readers import read_records
from cbmbench.data.records import Source
from cbmbench.errors import InputError
from cbmbench.reporting.formats import as_csv
from cbmbench.storage import digest, writing

Ratings = Mapping[str, Sequence[float]]
YES_OR_NO = {"yes": 1.0, "no": 0.0}
ONE_TO_FIVE = {text: float(number) for number in range(1, 6) for text in (f"{number}", f"{number}.0")}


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
        with writing(path, "utf-8-sig") as stream:
            stream.write(as_csv(["id", "text", "question", "answer"], [[q.id, q.text, q.wording, ""] for q in ordered]))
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


def evidence(questions: Sequence[Question], ratings: Ratings) -> float | None:
    means = [fmean(ratings[q.id]) for q in questions if q.verdict is None and q.id in ratings]
    return fmean(means) if means else None


def agreement(questions: Sequence[Question], ratings: Ratings) -> float | None:
    """With the raters' majority. Questions on which they tie are left out."""
    shares = [(fmean(ratings[q.id]), q.verdict) for q in questions if q.verdict is not None and q.id in ratings]
    agreed = [(share > 0.5) == verdict for share, verdict in shares if share != 0.5]
    return fmean(agreed) if agreed else None
