"""A model's concepts for a person to read, edit and check."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cbmbench.api.concepts import library_text
from cbmbench.api.method import ConceptMethod
from cbmbench.data.concept_sheets import (
    CONCEPT_COLUMNS,
    OWN_VERDICT,
    PAIR_COLUMNS,
    PAIR_SHEET,
    TOPIC_SEPARATOR,
    text_id,
)
from cbmbench.data.workbooks import Sheet, write_workbook
from cbmbench.errors import InputError
from cbmbench.formats import BYTE_ORDER_MARK, NOT_APPLICABLE, Columns, Table, as_csv, as_json
from cbmbench.inference.run_texts import RunTexts
from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.concept_check import CONFIRMED, OVERRULED, Verdict, verdicts_of
from cbmbench.metrics.scores import levels
from cbmbench.outputs import OutputFile
from cbmbench.results.cells import StoredCell
from cbmbench.results.schema import has_result

log = logging.getLogger(__name__)

EXPORT_SUFFIXES = (".xlsx", ".csv", ".json")
TEXTS_SEARCHED = 300
TOP_TEXTS = 3
TEXTS_BEHIND_WEIGHTS = 50
CHARACTERS_IN_A_TERMINAL, CHARACTERS_IN_A_SHEET = 70, 4000
NOTES = (
    "Weight is how far the concept, present rather than absent, raises its class's score against the mean class's.",
    "A concept that failed its check is a signal that does not match its name. Reword it or delete it, or "
    f"write 'passed' under '{OWN_VERDICT}' in the sheet if you know better.",
)


@dataclass(frozen=True)
class ReviewedConcept:
    """`label` is its own class, or else the one that it helps most. `human_auc` is against `human_texts` labels."""

    name: str
    description: str
    label: str
    against: str | None
    weight: float
    verdict: Verdict
    cause: str | None
    recovers: str | None  # the name of one of people's concepts
    human_auc: float | None
    human_texts: int | None
    top_texts: list[str]


def class_effects(method: ConceptMethod[Any], activations: np.ndarray) -> np.ndarray:
    """(concepts, classes): how making a concept present, not absent, moves each class against the mean class."""
    effects = []
    for column in range(len(method.concepts)):
        present, absent = (activations[-TEXTS_BEHIND_WEIGHTS:].astype(float) for _ in range(2))
        present[:, column], absent[:, column] = (level[column] for level in levels(method))
        shift = (np.asarray(method.decide(present).scores) - np.asarray(method.decide(absent).scores)).mean(axis=0)
        effects.append(shift - shift.mean())
    return np.array(effects)


def searched(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(texts[:: -(-len(texts) // TEXTS_SEARCHED) or 1]))


def top_texts(texts: Sequence[str], activations: np.ndarray) -> list[str]:
    return [texts[row] for row in np.argsort(-activations, kind="stable")[:TOP_TEXTS]]


class ConceptReview:
    def __init__(self, model: SavedModel, texts: Sequence[str] | None) -> None:
        """Without `texts`, it looks for those of the model's run."""
        self._method = method = model.concept_method()
        self._seed = model.info.seed
        cell = StoredCell.read(model.folder.parent) if has_result(model.folder.parent) else None
        self._texts, self._activations = list[str](), np.empty((0, len(method.concepts)))
        try:
            if texts is None and cell is None:
                raise InputError("The model is not in its run folder.")
            found = searched(RunTexts(model.settings.data_dir).to_show(cell) if cell and texts is None else texts or ())
            with model.session_without_buying() as context:
                self._texts, self._activations = found, method.activations(found, context)
        except InputError as error:
            log.warning("No texts are shown. %s You can also give others with --texts FILE.", error)
        effects = class_effects(method, self._activations if self._texts else levels(method)[1][None])
        verdicts = verdicts_of(model.info.checks, len(method.concepts))
        scores = {score.name: score for score in cell.result.human_concept_scores if score.texts} if cell else {}
        recovered = {match.concept: match.hidden for match in cell.result.recovery} if cell else {}
        self.concepts = []
        for column, concept in enumerate(method.concepts):
            target = model.classes.index(concept.label) if concept.label in model.classes else effects[column].argmax()
            score = scores.get(concept.name)
            self.concepts.append(
                ReviewedConcept(
                    name=concept.name,
                    description=concept.description,
                    label=model.classes[target],
                    against=concept.against,
                    weight=float(f"{effects[column, target]:.4g}"),
                    verdict=verdicts[column],
                    cause=model.info.checks[column].cause or None if model.info.checks else None,
                    recovers=recovered.get(concept.name),
                    human_auc=score.auc if score else None,
                    human_texts=score.texts if score else None,
                    top_texts=top_texts(self._texts, self._activations[:, column]),
                )
            )
        self._order = sorted(
            range(len(self.concepts)),
            key=lambda at: (model.classes.index(self.concepts[at].label), -self.concepts[at].weight),
        )

    def text(self, format: str) -> str:
        concepts = [self.concepts[at] for at in self._order]
        if format == "json":
            return as_json(list(map(asdict, concepts)))
        if format == "csv":
            sheet = self._concept_sheet()
            return as_csv(sheet.header, [list(row) for row in sheet.rows])
        columns: Columns[ReviewedConcept] = {
            "Class": lambda concept: concept.label + (f", against {concept.against}" if concept.against else ""),
            "Concept": lambda concept: concept.name,
            "Weight": lambda concept: f"{concept.weight:.3f}",
            "Check": _check,
            **({"Recovers": lambda c: c.recovers or ""} if any(concept.recovers for concept in concepts) else {}),
            **({"AUC with people": _agreement} if any(concept.human_texts for concept in concepts) else {}),
            "Top texts": lambda concept: " / ".join(
                _cut(text, CHARACTERS_IN_A_TERMINAL) for text in concept.top_texts[:2]
            ),
        }
        return Table.of(concepts, columns, notes=NOTES).markdown()

    def export(self, out: OutputFile, pairs: int) -> None:
        """Only a workbook has the second sheet, with so many `pairs` for each concept."""
        suffix = out.path.suffix.lower()
        with out.writing() as stream:
            if suffix == ".xlsx":
                write_workbook(
                    stream, [self._concept_sheet(), *([self._pair_sheet(pairs)] if self._texts and pairs else [])]
                )
            else:
                text = (
                    library_text(self._method.concepts)
                    if suffix == ".json"
                    else f"{BYTE_ORDER_MARK}{self.text('csv')}\n"
                )
                stream.write(text.encode(errors="backslashreplace"))

    def _concept_sheet(self) -> Sheet:
        """In the model's own order, so that an unedited sheet gives the same fit."""
        rows = [
            [shown.name, shown.description, concept.label, shown.against, f"{TOPIC_SEPARATOR} ".join(concept.topics)]
            + [
                shown.weight,
                shown.label,
                shown.verdict,
                shown.cause,
                shown.verdict if shown.cause == OVERRULED else None,
            ]
            + [_cut(text, CHARACTERS_IN_A_SHEET) for text in [*shown.top_texts, *[""] * TOP_TEXTS][:TOP_TEXTS]]
            for shown, concept in zip(self.concepts, self._method.concepts, strict=True)
        ]
        header = [
            *CONCEPT_COLUMNS,
            "weight",
            "weight for",
            "verdict",
            "cause",
            OWN_VERDICT,
            *(f"top text {at + 1}" for at in range(TOP_TEXTS)),
        ]
        return Sheet("Concepts", header, rows, [26, 50, 14, 12, 40, 10, 14, 10, 30, 12, *[45] * TOP_TEXTS])

    def _pair_sheet(self, count: int) -> Sheet:
        """Half of a concept's texts are among its strongest. They are shuffled, so the sheet does not say which."""
        random = np.random.default_rng(self._seed)
        rows = []
        for column in self._order:
            ranked, concept = np.argsort(-self._activations[:, column], kind="stable"), self.concepts[column]
            strong = random.permutation(ranked[: max(count, len(ranked) // 20)])[: count // 2]
            others = random.permutation(np.setdiff1d(ranked, strong))[: count - len(strong)]
            for text in (self._texts[row] for row in random.permutation([*strong, *others])):
                rows.append([_cut(text, CHARACTERS_IN_A_SHEET), concept.name, concept.description, None, text_id(text)])
        return Sheet(PAIR_SHEET, PAIR_COLUMNS, rows, [70, 26, 50, 10, 16])


def _check(concept: ReviewedConcept) -> str:
    return f"{concept.verdict}: {concept.cause}" if concept.cause and concept.cause != CONFIRMED else concept.verdict


def _agreement(concept: ReviewedConcept) -> str:
    return NOT_APPLICABLE if concept.human_auc is None else f"{concept.human_auc:.2f} on {concept.human_texts} texts"


def _cut(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"
