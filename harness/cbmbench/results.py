"""What a run folder holds, and reading it. Nothing here loads a model, a data set or a plugin."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pandas as pd
from pydantic import BaseModel, ValidationError, model_validator

from cbmbench.accounting.ledger import Ledger, LedgerEntry
from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity, Usage
from cbmbench.api.concepts import Concept
from cbmbench.api.context import Note
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.files import plain_or_gzipped, read_json_lines, read_record, write_record
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.scores import CONCEPT_FIGURES, ConceptScore, mean_scores
from cbmbench.metrics.statistics import outcomes

RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.jsonl"
FAILED_RERUN_FILE = "failed-rerun.json"
ROWS_FILE = "rows.json"
SOURCE_HASH_PREFIX = "2:"  # version 0.1.0 hashed whole files, and wrote no prefix
METHOD_PHASES = ("fit", "predict")

log = logging.getLogger(__name__)

CELLS_FOLDER = "cells"
FIT_CELL = "fit"
# The `eval_split` of that cell, whose predictions come from models that were fitted without those rows.
CROSS_VALIDATION, HELD_OUT = "cross-validation", "held-out"

ControlKind = Literal["irrelevant", "shuffled"]


class StepUsage(BaseModel):
    """What one step needs of one model when the cache is empty."""

    phase: str
    step: str
    model: str
    calls: int = 0
    cached_calls: int = 0
    judgements: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Metrics(BaseModel):
    """docs/running.md and docs/truth.md define each."""

    accuracy: float | None = None
    macro_f1: float | None = None
    unparsed: int | None = None
    majority_accuracy: float | None = None
    n_concepts: int | None = None
    concept_f1: float | None = None
    concept_f1_always_present: float | None = None
    concept_kappa: float | None = None
    concept_auc: float | None = None
    concept_auc_within_classes: float | None = None
    human_concept_f1: float | None = None
    human_concept_f1_always_present: float | None = None
    human_concept_kappa: float | None = None
    human_concept_auc: float | None = None
    human_concept_auc_within_classes: float | None = None
    concepts_passed: int | None = None
    called_present: float | None = None
    unmatched_share: float | None = None
    bank_f1: float | None = None
    diversity: float | None = None
    reference_labels: Literal["people", "judge"] | None = None
    leakage: float | None = None
    accuracy_by_interventions: list[float] | None = None
    accuracy_by_interventions_on_errors: list[float] | None = None
    accuracy_after_own_intervention: float | None = None
    accuracy_with_reference_labels: float | None = None
    counterfactual_pairs: int | None = None
    counterfactual_right_way: float | None = None
    counterfactual_others_moved: float | None = None
    counterfactual_icace_error: float | None = None
    counterfactual_icace_error_of_no_change: float | None = None
    lead_needing_meaning: float | None = None
    unsure_share: float | None = None
    accuracy_when_sure: float | None = None


class Result(BaseModel):
    cell: str
    method: str
    variant: str
    params: dict[str, Any]
    dataset: str
    shots: int | Literal["all"]
    seed: int
    eval_split: str
    concept_list: str | None = None  # "dataset", or the name of the file that --concepts gave
    control: ControlKind | None = None
    control_of: str | None = None  # the id of the cell that it repeats
    control_of_fingerprint: str | None = None
    status: Literal["ok", "failed"] = "ok"
    reason: str | None = None
    classes: list[str] = []  # in the order of the stored scores
    n_train: int
    n_unlabelled: int | None = None
    n_test: int
    overlap: dict[str, int]
    metrics: Metrics = Metrics()
    unsure_below: float | None = None  # of a model from `fit`
    concept_sample: int | None = None
    concepts: list[Concept] = []
    concept_scores: list[ConceptScore] = []
    human_concept_scores: list[ConceptScore] = []
    concept_checks: list[ConceptCheck] = []
    bank_outcomes: list[str] = []  # for each concept, a digit a judged text: 2 if it is labelled, plus 1 if detected
    usage: list[StepUsage] = []
    prices: dict[str, Price | None] = {}
    seconds: dict[str, float] = {}
    data_warnings: list[str] = []
    warnings: list[str] = []
    notes: dict[str, Note] = {}
    models: dict[str, ModelIdentity] = {}
    trained_on_data: list[str] = []
    fingerprint: str
    data_fingerprint: str
    source_fingerprint: str
    file_fingerprints: dict[str, str] = {}
    location: str | None = None  # a hash of where its data and concept files lay
    versions: dict[str, str] = {}
    finished: str = ""

    @model_validator(mode="after")
    def _with_chance_level(self) -> Self:
        """Version 1 holds all that the F1 of always saying "present" needs."""
        if self.concept_scores and self.concept_scores[0].texts is None:
            for score in self.concept_scores:
                score.texts = self.concept_sample
            self.metrics.concept_f1_always_present = mean_scores(self.concept_scores)["f1_always_present"]
        return self

    @property
    def concepts_covered(self) -> dict[str, int]:
        """By figure, the number of concepts for which it is defined, and which its mean therefore covers."""
        return {
            f"{prefix}_{figure}": sum(getattr(score, figure) is not None for score in scores)
            for prefix, scores in (("concept", self.concept_scores), ("human_concept", self.human_concept_scores))
            for figure in CONCEPT_FIGURES
            if scores
        }

    @property
    def is_final_model(self) -> bool:
        """Whether `fit` made it, so that its saved model has learnt from the scored rows."""
        return self.eval_split in (CROSS_VALIDATION, HELD_OUT)

    @property
    def learnt_from_annotator(self) -> bool:
        """A method may also call the annotator only to be scored."""
        return any(usage.judgements and usage.phase in METHOD_PHASES for usage in self.usage)

    @classmethod
    def read(cls, folder: Path, name: str = RESULT_FILE) -> "Result":
        file = plain_or_gzipped(folder / name)
        try:
            return cls.model_validate(read_record(file, "result"))
        except (ValidationError, DamagedFileError):
            raise damaged(file) from None

    def write(self, folder: Path, name: str = RESULT_FILE) -> None:
        write_record(folder / name, "result", self.model_dump(mode="json"))


def has_result(folder: Path) -> bool:
    return plain_or_gzipped(folder / RESULT_FILE).is_file()


def result_files(run: Path) -> list[Path]:
    """Of the run's finished cells, plain or gzipped."""
    return sorted(run.glob(f"{CELLS_FOLDER}/[!.]*/{RESULT_FILE}*"))


def damaged(file: Path) -> DamagedFileError:
    return DamagedFileError(f"{file} is damaged or missing. Repeat the run that made it, which redoes that cell.")


def usage_by_step(phases: Mapping[str, Usage]) -> list[StepUsage]:
    steps: dict[tuple[str, str, str], StepUsage] = {}
    bought_earlier: set[str] = set()
    for phase, usage in phases.items():
        for key, call in usage.by_key.items():
            if key in bought_earlier:
                continue
            step = steps.setdefault(
                (phase, call.step, call.model), StepUsage(phase=phase, step=call.step, model=call.model)
            )
            step.calls += call.calls
            step.cached_calls += call.calls * call.cached
            step.judgements += call.judgements
            step.input_tokens += call.input_tokens
            step.output_tokens += call.output_tokens
        bought_earlier.update(usage.by_key)
    return list(steps.values())


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    known = list(amounts)
    return None if None in known else sum(amount or 0.0 for amount in known)


@dataclass(frozen=True)
class Prediction:
    index: int
    gold: str
    predicted: str | None
    scores: Sequence[float] | None = None
    activations: Sequence[float] | None = None


class AddedMetric(NamedTuple):
    value: float | None
    higher_is_better: bool


@dataclass(frozen=True)
class StoredCell:
    folder: Path
    result: Result
    ledger_entries: Sequence[LedgerEntry] = ()
    failed_rerun: Result | None = None
    added_metrics: Mapping[str, AddedMetric] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, ledger_entries: Sequence[LedgerEntry] = ()) -> "StoredCell":
        """Raises `DamagedFileError` unless its result, predictions and row hashes are whole."""
        rerun = Result.read(folder, FAILED_RERUN_FILE) if (folder / FAILED_RERUN_FILE).is_file() else None
        cell = cls(folder, Result.read(folder), ledger_entries, rerun)
        if cell.result.status == "ok":
            cell.predictions()
            cell.row_hashes()
        return cell

    def predictions(self) -> list[Prediction]:
        path = plain_or_gzipped(self.folder / PREDICTIONS_FILE)
        try:
            rows = [
                Prediction(line["index"], line["gold"], line["predicted"], line.get("scores"), line.get("activations"))
                for _, line in read_json_lines(path)
            ]
        except (KeyError, TypeError, DamagedFileError):
            rows = []
        if len(rows) != self.result.n_test:
            raise damaged(path)
        return rows

    @property
    def rows_file(self) -> Path:
        return plain_or_gzipped(self.folder / ROWS_FILE)

    def row_hashes(self) -> dict[str, list[str]]:
        try:
            hashes = {part: str(text).split() for part, text in read_record(self.rows_file, "rows").items()}
        except DamagedFileError:
            hashes = {}
        if len(hashes.get("scored", ())) != self.result.n_test:
            raise damaged(self.rows_file)
        return hashes

    def text_ids(self) -> list[str]:
        """One for each scored row, equal for copies of a text and within a family."""
        hashes = self.row_hashes()
        return hashes.get("scored_texts", hashes["scored"])

    def outcomes(self) -> pd.Series:
        return outcomes(self.result.seed, self.text_ids(), [row.gold == row.predicted for row in self.predictions()])

    def cost(self, usage: StepUsage) -> float | None:
        price = self.result.prices.get(usage.model)
        return price.of(usage.input_tokens, usage.output_tokens) if price else None

    def summary(self) -> dict[str, Any]:
        result = self.result
        used = [usage for usage in result.usage if usage.phase in METHOD_PHASES]
        judging = [usage for usage in result.usage if usage.phase not in METHOD_PHASES]
        counts = ("calls", "cached_calls", "judgements", "input_tokens", "output_tokens")
        figures = (
            result.metrics.model_dump()
            | {name: metric.value for name, metric in self.added_metrics.items()}
            | {"concepts_covered": result.concepts_covered or None}
            | {name: sum(getattr(usage, name) for usage in used) for name in counts}
            | {"cost_usd": total(map(self.cost, used))}
            | {"judge_cost_usd": total(map(self.cost, judging)) if judging else None}
            | {f"{phase}_seconds": result.seconds.get(phase) for phase in METHOD_PHASES}
        )
        asked = ("method", "variant", "params", "dataset", "shots", "seed", "eval_split", "concept_list", "control")
        return {
            **{name: getattr(result, name) for name in (*asked, "status", "reason", "n_train", "n_test")},
            **(figures if result.status == "ok" else dict.fromkeys(figures)),
            "paid_usd": total(entry.usd for entry in self.ledger_entries if entry.phase in METHOD_PHASES),
            "models": {role: identity.name for role, identity in result.models.items() if role != "torch"},
            "warnings": result.data_warnings + result.warnings,
            "notes": result.notes,
            "data_fingerprint": result.data_fingerprint,
            "path": str(self.folder),
        }


def shown_value(value: Any) -> str:
    """A parameter's value, as a variant's name has it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def control_name(name: str, kind: str) -> str:
    return f"{name}, {kind} concepts"


def lead_needing_meaning(real: float, control: float, majority: float) -> float | None:
    """The share of a method's lead over the majority class that a control loses; None if there is no lead."""
    return (real - control) / (real - majority) if real > majority + 1e-9 else None


def read_cells(
    run: Path, ids: Collection[str] | None = None, last_attempts: bool = False, strict: bool = False
) -> list[StoredCell]:
    """The cells with these ids, in their order, or else all of the run's.

    A damaged cell is left out with a warning, unless `strict`. With `last_attempts`, a finished cell whose rerun
    failed comes as that failure.
    """
    if ids is None:
        stored = (f"{RESULT_FILE}*", f"{PREDICTIONS_FILE}*")
        ids = sorted({file.parent.name for name in stored for file in (run / CELLS_FOLDER).glob(f"[!.]*/{name}")})
    if not ids:
        raise InputError(f"{run} holds no results. Give a folder that 'cbmbench run --out' wrote.")
    ledger_entries: dict[str, list[LedgerEntry]] = {}
    for entry in Ledger(run).entries():
        ledger_entries.setdefault(entry.cell, []).append(entry)
    cells, faults = [], []
    for name in ids:
        folder, booked = run / CELLS_FOLDER / name, ledger_entries.get(name, [])
        try:
            if last_attempts and (folder / FAILED_RERUN_FILE).is_file():
                cells.append(StoredCell(folder, Result.read(folder, FAILED_RERUN_FILE), booked))
            else:
                cells.append(StoredCell.read(folder, booked))
        except DamagedFileError as fault:
            faults.append(fault)
    if faults and (strict or not cells):
        raise faults[0]
    for error in faults:
        log.warning("%s Until then it is left out.", error)
    return cells
