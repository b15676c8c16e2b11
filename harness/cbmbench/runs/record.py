"""What `result.json` holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from cbmbench.errors import DamagedFileError
from cbmbench.identity import ModelIdentity
from cbmbench.llm.prices import Price
from cbmbench.runs.meter import Note, Receipt
from cbmbench.storage import read_record, write_record

RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.jsonl"
FAILED_RERUN_FILE = "failed-rerun.json"
ROWS_FILE = "rows.json"
METHOD_PHASES = ("fit", "predict")


class Usage(BaseModel):
    """What one step needs of one model from cold."""

    phase: str
    step: str
    model: str
    calls: int = 0
    cached_calls: int = 0
    judgements: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Metrics(BaseModel):
    accuracy: float | None = None
    macro_f1: float | None = None
    unparsed: int | None = None
    n_concepts: int | None = None
    concept_f1: float | None = None
    concept_auc: float | None = None
    concept_auc_within_classes: float | None = None
    bank_f1: float | None = None
    diversity: float | None = None
    leakage: float | None = None
    accuracy_by_interventions: list[float] | None = None
    accuracy_by_interventions_on_errors: list[float] | None = None
    accuracy_after_own_intervention: float | None = None


class ConceptScore(BaseModel):
    name: str
    f1: float | None
    auc: float | None
    auc_within_classes: float | None
    judged_present: int


class Result(BaseModel):
    cell: str
    method: str
    variant: str
    params: dict[str, Any]
    dataset: str
    shots: int | Literal["all"]
    seed: int
    eval_split: str
    status: Literal["ok", "failed", "skipped"] = "ok"
    reason: str | None = None
    n_train: int
    n_test: int
    overlap: dict[str, int]
    metrics: Metrics = Metrics()
    concept_sample: int | None = None
    concept_scores: list[ConceptScore] = []
    usage: list[Usage] = []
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

    @classmethod
    def read(cls, folder: Path, name: str = RESULT_FILE) -> "Result":
        try:
            return cls.model_validate(read_record(folder / name, "result"))
        except (ValidationError, DamagedFileError):
            raise damaged(folder / name) from None

    def write(self, folder: Path, name: str = RESULT_FILE) -> None:
        write_record(folder / name, "result", self.model_dump(mode="json"))


def damaged(file: Path) -> DamagedFileError:
    return DamagedFileError(f"{file} is damaged or missing. Repeat the run that made it, which redoes that cell.")


def usage_by_step(phases: Mapping[str, Receipt]) -> list[Usage]:
    steps: dict[tuple[str, str, str], Usage] = {}
    bought_earlier: set[str] = set()
    for phase, receipt in phases.items():
        for key, charge in receipt.charges.items():
            if key in bought_earlier:
                continue
            place = phase, charge.step, charge.model
            if place not in steps:
                steps[place] = Usage(phase=phase, step=charge.step, model=charge.model)
            usage = steps[place]
            usage.calls += charge.calls
            usage.cached_calls += charge.calls * charge.cached
            usage.judgements += charge.judgements
            usage.input_tokens += charge.input_tokens
            usage.output_tokens += charge.output_tokens
        bought_earlier.update(receipt.charges)
    return list(steps.values())
