"""Plan a run's cells, and refuse anything that is wrong before work starts."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from cbmbench.contract.context import Context
from cbmbench.contract.method import ConceptMethod
from cbmbench.data.config import DatasetConfig
from cbmbench.data.dataset import Dataset
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample
from cbmbench.errors import InputError
from cbmbench.runs.data_sources import configs_of
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.row_hashes import sample_as_in
from cbmbench.runs.settings import Settings
from cbmbench.runs.variants import Variant, expand, method_class
from cbmbench.sources import source_digest
from cbmbench.storage import digest
from cbmbench.store.store import Store


@dataclass(frozen=True)
class Cell:
    """One variant on one data set and seed."""

    variant: Variant
    dataset: DatasetConfig
    data_fingerprint: str
    seed: int
    sample: Sample
    settings: Settings

    @property
    def title(self) -> str:
        return f"{self.variant.name} on {self.dataset.name}, seed {self.seed}"

    @property
    def is_judged(self) -> bool:
        return self.settings.concept_sample > 0 and issubclass(method_class(self.variant.method), ConceptMethod)

    @cached_property
    def id(self) -> str:
        return cell_id(self.variant, self.dataset.name, self.seed, self.settings)

    @property
    def source_fingerprint(self) -> str:
        return source_digest(method_class(self.variant.method).__module__)

    @cached_property
    def fingerprint(self) -> str:
        """What can change the outcome, apart from the models and prices, which the result itself lists."""
        parts: list[Any] = [
            self.variant.portable_params,
            self.variant.file_contents,
            self.data_fingerprint,
            asdict(self.sample.task),
            self.sample.evaluation,
            self.is_judged and self.settings.concept_sample,
            self.source_fingerprint,
            source_digest("cbmbench.runs.execution"),
        ]
        return digest(parts)


def cell_id(variant: Variant, dataset: str, seed: int, settings: Settings) -> str:
    """What was asked for. Defaults are left out, so that a parameter added later renames no folder."""
    explicit = {name: variant.portable_params[name] for name in variant.params.model_fields_set}
    rows = [dataset, settings.shots, seed, settings.eval_split, settings.test_size]
    rows += filter(None, (settings.text_column, settings.label_column, "test file" if settings.test_file else None))
    models = [settings.llm, settings.model_for("annotator"), settings.embedder]
    name = re.sub(r"[^\w-]+", "_", f"{variant.method}-{dataset}")[:60]
    return f"{name}-{digest([variant.method, variant.name, explicit, rows, models])[:10]}"


def plan(settings: Settings, store: Store, models: Models, will_call: bool) -> list[Cell]:
    if not settings.methods or not settings.datasets:
        raise InputError("Name at least one method (-m) and one data set (-d). 'cbmbench list methods' shows them.")
    variants = expand(settings)
    configs = configs_of(settings)
    models.check(will_call)

    cells = []
    for config in configs:
        dataset = load_dataset(config, settings.data_dir)
        for seed in dict.fromkeys(settings.seeds):
            sample = sample_for(dataset, settings, seed)
            cells += [Cell(variant, config, dataset.fingerprint, seed, sample, settings) for variant in variants]
    for cell in cells:
        try:
            check_cell(cell, Context(cell.seed, models, store, Meter()), models)
        except InputError as error:
            raise InputError(f"{cell.variant.name} on {cell.dataset.name}: {error}") from None
    return cells


def sample_for(dataset: Dataset, settings: Settings, seed: int) -> Sample:
    if settings.rows_from:
        return sample_as_in(settings.rows_from, dataset, settings, seed)
    return draw_sample(dataset, settings.shots, seed, settings.eval_split, settings.test_size)


def check_cell(cell: Cell, context: Context, models: Models) -> None:
    if cell.is_judged:
        models.identity("judge")
        models.identity("embedder")  # for the diversity of concept names
    cell.variant.create().check(cell.sample.task, context)
