"""The stored form of a cell's result."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from cbmbench.accounting.prices import Price
from cbmbench.accounting.usage import ModelIdentity, Usage
from cbmbench.api.concepts import Concept
from cbmbench.api.context import Note
from cbmbench.errors import DamagedFileError
from cbmbench.files import plain_or_gzipped, read_record, write_record
from cbmbench.metrics.concept_check import ConceptCheck
from cbmbench.metrics.reasons import Match
from cbmbench.metrics.registry import Metrics
from cbmbench.metrics.scores import CONCEPT_METRICS, ConceptScore, mean_scores

RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.jsonl"
FAILED_RERUN_FILE = "failed-rerun.json"
ROWS_FILE = "rows.json"
SOURCE_HASH_PREFIX = "3:"  # each release so far has hashed code in its own way, and 0.1.0 wrote no prefix
METHOD_PHASES = ("fit", "predict")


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
    reasons_judged: int | None = None  # the texts behind `reason_precision`
    right_after_interventions: list[float] = []  # for each scored text, with people's labels
    recovery: list[Match] = []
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
            for figure in CONCEPT_METRICS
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
    return DamagedFileError(f"{file} is damaged or missing.", "Repeat the run that made it, which redoes that cell.")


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
