"""Plan a run's cells, and refuse anything that is wrong before work starts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from cbmbench.api.concepts import Concept
from cbmbench.api.method import ConceptMethod
from cbmbench.data.dataset import Dataset, DatasetConfig
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample, draw_sample, stratified, with_unlabelled
from cbmbench.errors import InputError
from cbmbench.files import digest
from cbmbench.results.cells import control_name
from cbmbench.results.schema import FIT_CELL, HELD_OUT, ControlKind
from cbmbench.runner.cell import Cell, Control, cell_id, listed_id, with_concept_labels
from cbmbench.runner.concept_lists import LIST_PARAMETERS, ConceptList, irrelevant, people_labels, shuffled
from cbmbench.runner.measure import measure
from cbmbench.runner.rows import sample_as_in
from cbmbench.runner.validation import measure_final_model
from cbmbench.workspace.experiment import Variant, configs_of, expand
from cbmbench.workspace.languages import LanguageCheck
from cbmbench.workspace.settings import Settings
from cbmbench.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Planner:
    """Makes the checked cells of `run`, `fit`, `reproduce` and `Classifier`. It loads each data set once."""

    def __init__(self, workspace: Workspace, will_call: bool) -> None:
        self.workspace = workspace
        self.will_call = will_call
        self._datasets: dict[str, Dataset] = {}
        self._samples: dict[str, Sample] = {}

    def cells(self, settings: Settings) -> list[Cell]:
        if not settings.methods or not settings.datasets:
            raise InputError("Name at least one method (-m) and one data set (-d). 'cbmbench list methods' shows them.")
        configs = configs_of(settings)
        self.check_options(settings, [variant for config in configs for variant in expand(settings, config.name)])
        return [cell for config in configs for cell in self.cells_on(self.dataset(config, settings), settings)]

    def check_options(self, settings: Settings, variants: Sequence[Variant]) -> None:
        """Refuse what can be refused before any data is read."""
        _check_concept_options(settings, variants)
        self.workspace.models(settings).check(self.will_call)

    def dataset(self, config: DatasetConfig, settings: Settings) -> Dataset:
        if config.name not in self._datasets:
            self._datasets[config.name] = load_dataset(config, settings.data_dir)
        return self._datasets[config.name]

    def cells_on(self, dataset: Dataset, settings: Settings) -> list[Cell]:
        variants, cells = expand(settings, dataset.config.name), []
        for swept, seed in product(settings.for_each_shots(), dict.fromkeys(settings.seeds)):
            sample = self._sample(dataset, swept, seed)
            for variant in variants:
                cell = _cell(variant, dataset, seed, sample, swept, measure)
                cell = replace(cell, judged_rows=stratified(sample.evaluation, settings.judge_sample.texts))
                cells += [cell, *_with_unlabelled(cell, dataset)]
        return self._checked(cells, dataset, settings)

    def final_cell(self, variant: Variant, dataset: Dataset, sample: Sample, settings: Settings) -> Cell:
        """The cell of a model that is to be used, and so holds no rows back."""
        cell = _cell(variant, dataset, settings.seeds[0], sample, settings, measure_final_model)
        (cell,) = self._checked([cell], dataset, settings)
        return replace(cell, id=FIT_CELL, settings=cell.settings.model_copy(update={"eval_split": HELD_OUT}))

    def _sample(self, dataset: Dataset, settings: Settings, seed: int) -> Sample:
        if (
            key := digest([dataset.config.name, settings.shots, settings.test_size, settings.shots_seed or seed])
        ) not in self._samples:
            self._samples[key] = (
                sample_as_in(settings.rows_from, dataset, settings, seed)
                if settings.rows_from
                else draw_sample(
                    dataset, settings.cell_shots, settings.shots_seed or seed, settings.eval_split, settings.test_size
                )
            )
        return self._samples[key]

    def _checked(self, plain: Sequence[Cell], dataset: Dataset, settings: Settings) -> list[Cell]:
        """The cells with the run's concept list, and with models that can read the texts."""
        languages = LanguageCheck(
            [row.text for row in [*dataset.train, *dataset.test]], settings, dataset.config.public
        )
        given, cells = ConceptList.of(settings.concepts, dataset) if settings.concepts else None, []
        for cell in (listed for planned in plain for listed in _with_list(planned, given)):
            cell = replace(cell, settings=languages.settings.model_copy(update={"shots": cell.settings.shots}))
            context = cell.context(self.workspace, quiet=True)
            try:
                with context.tracker.phase("check"):
                    cell.variant.create().check(cell.sample.task, context)
                used = context.tracker.phases["check"].models
                if cell.is_judged:
                    context.models.identity("embedder")  # for the diversity of concept names
                    used["judge"] = context.models.identity("judge")
                sample = replace(cell.sample, warnings=[*cell.sample.warnings, *languages.check(used)])
            except InputError as error:
                raise InputError(f"{cell.variant.name} on {dataset.config.name}: {error}") from error
            cells.append(replace(cell, sample=sample, required_roles=frozenset(used)))
        return cells


def _cell(
    variant: Variant, dataset: Dataset, seed: int, sample: Sample, settings: Settings, how: Callable[..., None]
) -> Cell:
    name = cell_id(variant, dataset.config.name, seed, settings)
    return Cell(name, variant, dataset.config, dataset.fingerprint, dataset.file_hashes, seed, sample, settings, how)


def _check_concept_options(settings: Settings, variants: Sequence[Variant]) -> None:
    if settings.concept_labels and not settings.concepts:
        raise InputError("--concept-labels needs the concepts that people labelled. Add --concepts dataset.")
    asks_for_unlabelled = "unlabelled" in settings.model_fields_set and settings.unlabelled
    types = {variant.method: variant.type for variant in variants}
    for option, is_given, attribute, example in (
        ("--concepts", settings.concepts, "takes_concepts", "structcbm"),
        ("--controls", settings.controls, "takes_concepts", "structcbm"),
        ("--concept-labels", settings.concept_labels, "takes_concept_labels", "c3m"),
        ("--unlabelled", asks_for_unlabelled, "takes_unlabelled_texts", "anchorcbm"),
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
    """The cell's variant with unlabelled texts, if it is to have one."""
    if not (count := cell.settings.unlabelled) or not cell.method_says("takes_unlabelled_texts"):
        return
    sample = with_unlabelled(cell.sample, dataset, count)
    if (found := len(sample.task.unlabelled_texts)) < count:
        short = f"Only {found:,} texts are left to give without labels, not {count:,}."
        sample = replace(sample, warnings=[*sample.warnings, short])
    variant = replace(cell.variant, name=f"{cell.variant.name} + {count} unlabelled")
    name = cell_id(variant, dataset.config.name, cell.seed, cell.settings)
    yield replace(cell, id=name, variant=variant, sample=sample)


def _with_list(cell: Cell, given: ConceptList | None) -> Iterator[Cell]:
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
        yield replace(cell, id=f"{cell.id}-{kind}", variant=variant, control=control, judged_rows=()).with_task(
            concepts=tuple(changed)
        )
