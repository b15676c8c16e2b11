"""Plan a run's cells, and refuse anything that is wrong before work starts."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.method import ConceptMethod
from cbmbench.cache.store import Store
from cbmbench.data.dataset import Dataset, DatasetConfig
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample
from cbmbench.errors import InputError
from cbmbench.files import digest
from cbmbench.results import SOURCE_HASH_PREFIX
from cbmbench.runner.context import CellContext
from cbmbench.runner.experiment import Variant, configs_of, expand, method_class
from cbmbench.runner.fingerprint import harness_digest, source_digest
from cbmbench.runner.languages import LanguageCheck
from cbmbench.runner.models import Models
from cbmbench.runner.rows import sample_as_in
from cbmbench.runner.settings import Settings


@dataclass(frozen=True)
class Cell:
    """One variant on one data set and seed."""

    id: str
    variant: Variant
    dataset: DatasetConfig
    data_fingerprint: str
    data_file_hashes: tuple[str, ...]
    seed: int
    sample: Sample
    settings: Settings
    location: str | None = None  # a hash of where its files lie, once its run folder is known

    @classmethod
    def of(cls, variant: Variant, dataset: Dataset, seed: int, sample: Sample, settings: Settings) -> "Cell":
        name = cell_id(variant, dataset.config.name, seed, settings)
        return cls(name, variant, dataset.config, dataset.fingerprint, dataset.file_hashes, seed, sample, settings)

    @property
    def title(self) -> str:
        return f"{self.variant.name} on {self.dataset.name}, seed {self.seed}"

    @property
    def is_judged(self) -> bool:
        return self.settings.concept_sample > 0 and issubclass(method_class(self.variant.method), ConceptMethod)

    @property
    def source_fingerprint(self) -> str:
        return SOURCE_HASH_PREFIX + source_digest(method_class(self.variant.method).__module__)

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
            harness_digest(),
        ]
        return digest(parts)


def cell_id(variant: Variant, dataset: str, seed: int, settings: Settings) -> str:
    """What was asked for. Defaults are left out, so that a parameter added later renames no folder."""
    explicit = {name: variant.portable_params[name] for name in variant.params.model_fields_set}
    rows: list[Any] = [dataset, settings.shots, seed, settings.eval_split, settings.test_size]
    rows += filter(None, (settings.text_column, settings.label_column, settings.test_file and "test file"))
    rows += ["no header"] * settings.no_header
    models = [settings.llm, settings.model_for("annotator"), settings.embedder]
    models += filter(None, [settings.reasoning_effort])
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
        languages = LanguageCheck([row.text for row in [*dataset.train, *dataset.test]], settings)
        chosen = models if languages.settings == settings else Models(languages.settings, store.answers)
        for seed in dict.fromkeys(settings.seeds):
            sample = sample_for(dataset, settings, seed)
            for variant in variants:
                cell = replace(Cell.of(variant, dataset, seed, sample, settings), settings=languages.settings)
                try:
                    warnings = languages.check(check_cell(cell, store, chosen))
                except InputError as error:
                    raise InputError(f"{variant.name} on {config.name}: {error}") from None
                cells.append(replace(cell, sample=replace(sample, warnings=[*sample.warnings, *warnings])))
    return cells


def sample_for(dataset: Dataset, settings: Settings, seed: int) -> Sample:
    if settings.rows_from:
        return sample_as_in(settings.rows_from, dataset, settings, seed)
    return draw_sample(dataset, settings.shots, seed, settings.eval_split, settings.test_size)


def check_cell(cell: Cell, store: Store, models: Models) -> dict[str, ModelIdentity]:
    """Returns the models that the cell says it needs, by role."""
    tracker = Tracker(quiet=True)
    with tracker.phase("check"):
        cell.variant.create().check(cell.sample.task, CellContext(cell.seed, models, store, tracker))
    used = tracker.phases["check"].models
    if cell.is_judged:
        models.identity("embedder")  # for the diversity of concept names
        used["judge"] = models.identity("judge")
    return used
