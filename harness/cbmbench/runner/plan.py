"""Plan a run's cells, and refuse anything that is wrong before work starts."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.api.concepts import Concept
from cbmbench.api.method import ConceptMethod
from cbmbench.cache.store import Store
from cbmbench.data.dataset import Dataset, DatasetConfig
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample, with_unlabelled
from cbmbench.errors import InputError
from cbmbench.files import digest
from cbmbench.results import SOURCE_HASH_PREFIX, ControlKind, control_name
from cbmbench.runner.concept_lists import ConceptList, irrelevant, people_labels, shuffled
from cbmbench.runner.context import CellContext
from cbmbench.runner.experiment import Variant, configs_of, expand
from cbmbench.runner.fingerprint import harness_digest
from cbmbench.runner.languages import LanguageCheck
from cbmbench.runner.models import Models
from cbmbench.runner.rows import sample_as_in
from cbmbench.runner.settings import FitSettings, Settings

log = logging.getLogger(__name__)

# The parameters by which concept methods take a library file.
LIST_PARAMETERS = ("library", "bank")


@dataclass(frozen=True)
class Control:
    """The cell that a control repeats."""

    kind: ControlKind
    cell: str
    fingerprint: str
    accuracy: float | None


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
    concept_list: ConceptList | None = None
    control: Control | None = None

    @classmethod
    def of(cls, variant: Variant, dataset: Dataset, seed: int, sample: Sample, settings: Settings) -> "Cell":
        name = cell_id(variant, dataset.config.name, seed, settings)
        return cls(name, variant, dataset.config, dataset.fingerprint, dataset.file_hashes, seed, sample, settings)

    @property
    def title(self) -> str:
        return f"{self.variant.name} on {self.dataset.name}, seed {self.seed}"

    @property
    def is_judged(self) -> bool:
        return self.settings.concept_sample > 0 and issubclass(self.variant.type, ConceptMethod)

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
        task = self.sample.task
        parts: list[Any] = [
            self.variant.portable_params,
            self.file_contents,
            self.data_fingerprint,
            vars(task) | {"concepts": [concept.model_dump() for concept in task.concepts]},
            self.sample.evaluation,
            self.sample.scored_annotations,
            [concept.model_dump() for concept in self.dataset.labelled_concepts],
            self.is_judged and [self.settings.concept_sample, self.sample.spare],
            self.control and vars(self.control),
            self.source_fingerprint,
            harness_digest(),
        ]
        if isinstance(fit := self.settings, FitSettings):  # its id says nothing of what was asked for
            asked = self.variant.name, self.seed, self.dataset.text_columns, fit.folds, fit.unsure_below
            parts += [*asked, self.variant.method, self.sample.unlabelled]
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


def listed_id(plain_id: str, list_name: str, variant: Variant) -> str:
    """Of a cell that is given a concept list."""
    return f"{plain_id.rpartition('-')[0]}-{digest([plain_id, list_name, variant.name])[:10]}"


def with_concept_labels(variant: Variant) -> Variant:
    return replace(variant, name=f"{variant.name} + concept labels")


def plan(settings: Settings, store: Store, models: Models, will_call: bool) -> list[Cell]:
    if not settings.methods or not settings.datasets:
        raise InputError("Name at least one method (-m) and one data set (-d). 'cbmbench list methods' shows them.")
    configs = configs_of(settings)
    variants = {config.name: expand(settings, config.name) for config in configs}
    check_concept_options(settings, [variant for listed in variants.values() for variant in listed])
    models.check(will_call)

    cells = []
    for config in configs:
        dataset = load_dataset(config, settings.data_dir)
        drawn = ((swept, seed) for swept in settings.for_each_shots() for seed in dict.fromkeys(settings.seeds))
        plain = [
            Cell.of(variant, dataset, seed, sample, swept)
            for swept, seed in drawn
            for sample in [sample_for(dataset, swept, seed)]
            for variant in variants[config.name]
        ]
        cells += prepared(plain, dataset, settings, store, models)
    return cells


def prepared(plain: Sequence[Cell], dataset: Dataset, settings: Settings, store: Store, models: Models) -> list[Cell]:
    """One data set's cells, checked, with the run's concept list and with models that can read the texts."""
    languages = LanguageCheck([row.text for row in [*dataset.train, *dataset.test]], settings, dataset.config.public)
    chosen = models if languages.settings == settings else Models(languages.settings, store.answers)
    given = ConceptList.of(settings.concepts, dataset) if settings.concepts else None
    cells = []
    variants = (varied for planned in plain for varied in _with_unlabelled(planned, dataset))
    for cell in (listed for varied in variants for listed in with_list(varied, given)):
        cell = replace(cell, settings=languages.settings.model_copy(update={"shots": cell.settings.shots}))
        try:
            warnings = languages.check(check_cell(cell, store, chosen))
        except InputError as error:
            raise InputError(f"{cell.variant.name} on {dataset.config.name}: {error}") from None
        cells.append(replace(cell, sample=replace(cell.sample, warnings=[*cell.sample.warnings, *warnings])))
    return cells


def check_concept_options(settings: Settings, variants: Sequence[Variant]) -> None:
    if settings.concept_labels and not settings.concepts:
        raise InputError("--concept-labels needs the concepts that people labelled. Add --concepts dataset.")
    types = {variant.method: variant.type for variant in variants}
    for option, is_given, attribute, example in (
        ("--concepts", settings.concepts, "takes_concepts", "structcbm"),
        ("--controls", settings.controls, "takes_concepts", "structcbm"),
        ("--concept-labels", settings.concept_labels, "takes_concept_labels", "c3m"),
        (
            "--unlabelled",
            "unlabelled" in settings.model_fields_set and settings.unlabelled,
            "takes_unlabelled_texts",
            "anchorcbm",
        ),
    ):
        unable = [name for name, method in types.items() if is_given and not getattr(method, attribute, False)]
        if len(unable) == len(types):
            raise InputError(f"{option} applies to none of these methods. Leave it out, or add one such as {example}.")
        if left_out := [name for name in unable if issubclass(types[name], ConceptMethod)]:
            log.warning("%s does not apply to %s.", option, ", ".join(left_out))
    for variant in variants if settings.concepts else ():
        if own_lists := [name for name in variant.file_contents if name in LIST_PARAMETERS]:
            raise InputError(f"{variant.name} gets concepts from both {own_lists[0]} and --concepts. Leave one out.")


def _with_unlabelled(cell: Cell, dataset: Dataset) -> Iterator[Cell]:
    """The cell, and then its variant with unlabelled texts. `fit` has only one model, which gets them."""
    count = cell.settings.unlabelled
    if not count or not cell.method_says("takes_unlabelled_texts"):
        yield cell
        return
    sample = with_unlabelled(cell.sample, dataset, count)
    if isinstance(cell.settings, FitSettings):
        yield replace(cell, sample=sample)
        return
    yield cell
    if (found := len(sample.task.unlabelled_texts)) < count:
        short = f"Only {found:,} texts are left to give without labels, not {count:,}."
        sample = replace(sample, warnings=[*sample.warnings, short])
    variant = replace(cell.variant, name=f"{cell.variant.name} + {count} unlabelled")
    name = cell_id(variant, dataset.config.name, cell.seed, cell.settings)
    yield replace(cell, id=name, variant=variant, sample=sample)


def with_list(cell: Cell, given: ConceptList | None) -> Iterator[Cell]:
    """The cell with the run's concept list, and then its variant that learns from people's concept labels."""
    if given is None or not cell.method_says("takes_concepts"):
        yield cell
        return

    def listed(variant: Variant, **labels: Any) -> Cell:
        name = listed_id(cell.id, given.name, variant)
        return replace(cell, id=name, variant=variant, concept_list=given).with_task(concepts=given.concepts, **labels)

    yield listed(cell.variant)
    if cell.settings.concept_labels and cell.method_says("takes_concept_labels"):
        labels = people_labels(
            given.concepts, cell.dataset, given, cell.sample.task.texts, cell.sample.train_annotations
        )
        if np.isnan(labels).all():
            raise InputError(
                f"--concept-labels: no training row of {cell.dataset.name} has a label for any of these concepts. "
                "Fill in their columns, and name the concepts as the config does."
            )
        rows = [tuple(None if np.isnan(label) else bool(label) for label in row) for row in labels]
        yield listed(
            with_concept_labels(cell.variant), concept_labels=dict(zip(cell.sample.task.texts, rows, strict=True))
        )


def controls_of(cell: Cell, fitted: Sequence[Concept], accuracy: float | None) -> Iterator[Cell]:
    """The cell again with other concepts, made from the run's list or else from those that it `fitted`."""
    task = cell.sample.task
    if not (cell.settings.controls and cell.method_says("takes_concepts")) or task.concept_labels:
        return
    concepts = task.concepts or fitted
    texts = [*task.texts, *task.unlabelled_texts, *(row.text for row in [*cell.sample.spare, *cell.sample.evaluation])]
    lists: dict[ControlKind, list[Concept]] = {"irrelevant": irrelevant(concepts, texts, cell.seed)}
    if cell.method_says("uses_concept_classes"):
        lists["shuffled"] = shuffled(concepts, task.classes, cell.seed)
    for kind, changed in lists.items():
        variant = replace(cell.variant, name=control_name(cell.variant.name, kind))
        control = Control(kind, cell.id, cell.fingerprint, accuracy)
        yield replace(cell, id=f"{cell.id}-{kind}", variant=variant, control=control).with_task(concepts=tuple(changed))


def sample_for(dataset: Dataset, settings: Settings, seed: int) -> Sample:
    if settings.rows_from:
        return sample_as_in(settings.rows_from, dataset, settings, seed)
    return draw_sample(dataset, settings.cell_shots, seed, settings.eval_split, settings.test_size)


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
