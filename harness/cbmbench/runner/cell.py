"""A cell: one variant on one data set and seed, with its id and its fingerprint."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cbmbench.api.method import ConceptMethod
from cbmbench.data.dataset import DatasetConfig, Row
from cbmbench.data.sampling import Sample
from cbmbench.files import digest
from cbmbench.results.schema import SOURCE_HASH_PREFIX, ControlKind, Result
from cbmbench.runner.concept_lists import ConceptList
from cbmbench.runner.refit import EarlierFit
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.experiment import Variant
from cbmbench.workspace.fingerprint import harness_digest
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace


@dataclass(frozen=True)
class Control:
    """The cell that a control repeats."""

    kind: ControlKind
    cell: str
    fingerprint: str
    accuracy: float | None


@dataclass(frozen=True)
class Cell:
    """What is to run. `measure` does so, fills in the result, and writes the cell's other files into a folder."""

    id: str
    variant: Variant
    dataset: DatasetConfig
    data_fingerprint: str
    data_file_hashes: tuple[str, ...]
    seed: int
    sample: Sample
    settings: Settings
    measure: Callable[["Cell", Result, Path, CellContext], None]
    judged_rows: Sequence[Row] = ()  # the scored rows that the judge labels
    required_roles: frozenset[str] = frozenset()  # of the models that the method's check asked for
    location: str | None = None  # a hash of where its files lie, once its run folder is known
    concept_list: ConceptList | None = None
    control: Control | None = None
    earlier: EarlierFit | None = None  # of the model that it replaces; no part of its fingerprint

    def context(self, workspace: Workspace, quiet: bool = False) -> CellContext:
        return workspace.context(self.seed, self.settings, self.id, self.title, quiet, self.dataset.public)

    @property
    def title(self) -> str:
        return f"{self.variant.name} on {self.dataset.name}, seed {self.seed}"

    @property
    def is_judged(self) -> bool:
        return self.settings.concept_sample != 0 and issubclass(self.variant.type, ConceptMethod)

    @property
    def is_checked(self) -> bool:
        return self.is_judged and not self.settings.no_check

    @property
    def answers_key(self) -> str:
        """Equal for cells that ask their models the same, in any run folder."""
        given = self.id, self.data_fingerprint, self.file_contents, self.source_fingerprint
        return digest(
            [*given, self.settings.judge, self.settings.judge_sample, self.settings.no_check, self.settings.base_url]
        )

    @property
    def file_contents(self) -> dict[str, str]:
        return self.variant.file_contents | ({"concepts": self.concept_list.fingerprint} if self.concept_list else {})

    def method_says(self, attribute: str) -> bool:
        """One of the class attributes of a `ConceptMethod`."""
        return getattr(self.variant.type, attribute, False)

    def with_task(self, **changes: Any) -> "Cell":
        return replace(self, sample=replace(self.sample, task=replace(self.sample.task, **changes)))

    @property
    def source_fingerprint(self) -> str:
        return SOURCE_HASH_PREFIX + self.variant.source

    @cached_property
    def fingerprint(self) -> str:
        """What can change the outcome, apart from the models and prices, which the result itself lists."""
        task, sample = self.sample.task, self.sample
        asked = self.variant.name, self.variant.method, self.variant.portable_params, self.file_contents, self.seed
        rows = self.data_fingerprint, self.dataset.text_columns, self.dataset.public, sample.evaluation, sample.spare
        return digest(
            [
                *asked,
                *rows,
                vars(task)
                | {key: [c.model_dump() for c in vars(task)[key]] for key in ("concepts", "earlier_concepts")},
                [
                    sample.scored_annotations,
                    sample.unlabelled,
                    [c.model_dump() for c in self.dataset.labelled_concepts],
                ],
                self.is_judged and self.settings.judge_sample,
                self.settings.model_dump(mode="json", include=self.settings.shaping("outcome")),
                self.control and vars(self.control),
                self.source_fingerprint,
                harness_digest(),
            ]
        )


def cell_id(variant: Variant, dataset: str, seed: int, settings: Settings) -> str:
    """What was asked for. Defaults are left out, so that a parameter added later renames no folder."""
    explicit = {name: variant.portable_params[name] for name in variant.params.model_fields_set}

    def given(what: str) -> list[Any]:
        """A switch or a file counts by the name of its setting."""
        values = [(key, value) for key in settings.shaping(what) if (value := getattr(settings, key))]
        return [key.replace("_", " ") if isinstance(value, bool | Path) else value for key, value in values]

    rows = [dataset, settings.shots, seed, settings.eval_split, settings.test_size, *given("rows")]
    models = [settings.llm, settings.model_for("annotator"), settings.embedder, *given("answers")]
    name = re.sub(r"[^\w-]+", "_", f"{variant.method}-{dataset}")[:60]
    return f"{name}-{digest([variant.method, variant.name, explicit, rows, models])[:10]}"


def listed_id(plain_id: str, list_name: str, variant: Variant) -> str:
    """Of a cell that is given a concept list."""
    return f"{plain_id.rpartition('-')[0]}-{digest([plain_id, list_name, variant.name])[:10]}"


def with_concept_labels(variant: Variant) -> Variant:
    return replace(variant, name=f"{variant.name} + concept labels")
