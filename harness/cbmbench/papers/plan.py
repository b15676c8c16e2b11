"""Turn slots into cells. What cannot run here gets a reason, and the rest go on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from cbmbench.cache.store import Store
from cbmbench.data.dataset import Dataset, find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import Sample
from cbmbench.errors import InputError
from cbmbench.files import digest
from cbmbench.papers.layout import Layout, Slot, default_params, needs_cells
from cbmbench.runner.concept_lists import ConceptList
from cbmbench.runner.experiment import expand, make_settings
from cbmbench.runner.models import LLM_ROLES, Models
from cbmbench.runner.plan import Cell, check_cell, sample_for, with_list
from cbmbench.runner.settings import Settings


@dataclass(frozen=True)
class Planned:
    """`reason` says why the slot is not run."""

    slot: Slot
    dataset: Dataset | None = None
    cells: Sequence[Cell] = field(default_factory=list)
    reason: str | None = None


class Planner:
    """Tables share cells, so each data set, sample and cell is made once."""

    def __init__(self, store: Store, will_call: bool) -> None:
        self.cells: dict[str, Cell] = {}
        self._store = store
        self._will_call = will_call
        self._datasets: dict[str, Dataset | str] = {}
        self._samples: dict[str, Sample] = {}
        self._refusals: dict[str, str | None] = {}

    def plan(self, layout: Layout) -> list[Planned]:
        return [self._plan(slot, layout.setup.retired) for slot in layout.slots]

    def _plan(self, slot: Slot, retired: Sequence[str]) -> Planned:
        if slot.skipped or slot.to_run.dataset is None:
            return Planned(slot, reason=slot.skipped)
        settings = slot_settings(slot)
        variants = expand(settings)
        if isinstance(dataset := self._dataset(slot.to_run.dataset, settings), str):
            return Planned(slot, reason=dataset)
        if not needs_cells(slot.to_run):
            return Planned(slot, dataset)
        given = ConceptList.of(settings.concepts, dataset) if settings.concepts else None
        plain = [
            Cell.of(variant, dataset, seed, self._sample(dataset, settings, seed), settings)
            for variant in variants
            for seed in dict.fromkeys(settings.seeds)
        ]
        # With `concept_labels`, a slot shows only the variant that learns from them.
        cells = [list(with_list(cell, given))[-1] for cell in plain]
        if reason := next(filter(None, (self._refusal(cell, retired) for cell in cells)), None):
            return Planned(slot, dataset, reason=reason)
        return Planned(slot, dataset, [self.cells.setdefault(cell.id, cell) for cell in cells])

    def _dataset(self, name: str, settings: Settings) -> Dataset | str:
        if name not in self._datasets:
            try:
                self._datasets[name] = load_dataset(find_config(name), settings.data_dir)
            except InputError as error:
                self._datasets[name] = str(error)
        return self._datasets[name]

    def _sample(self, dataset: Dataset, settings: Settings, seed: int) -> Sample:
        key = digest([dataset.config.name, settings.shots, settings.test_size, seed])
        if key not in self._samples:
            self._samples[key] = sample_for(dataset, settings, seed)
        return self._samples[key]

    def _refusal(self, cell: Cell, retired: Sequence[str]) -> str | None:
        if cell.id not in self._refusals:
            try:
                self._check(cell, retired)
                self._refusals[cell.id] = None
            except InputError as error:
                self._refusals[cell.id] = str(error)
        return self._refusals[cell.id]

    def _check(self, cell: Cell, retired: Sequence[str]) -> None:
        models = Models(cell.settings, self._store.answers)
        # A black box runs although the table's LLM has no key.
        if check_cell(cell, self._store, models).keys() & set(LLM_ROLES):
            if self._will_call and not cell.settings.replay and (llm := cell.settings.llm) in retired:
                raise InputError(f"{llm} is retired. Choose its stand-in with --replace {llm}=PROVIDER:MODEL.")
            models.check(self._will_call)


def slot_settings(slot: Slot) -> Settings:
    options = dict(slot.to_run.options)
    used = {options.get(role) for role in LLM_ROLES}
    options["price"] = [text for text in options.get("price", ()) if text.rpartition("=")[0] in used]
    if not any(str(model).startswith("compatible:") for model in used):
        options["base_url"] = None
    if all(str(model or "local:").startswith("local:") for model in used):
        options["reasoning_effort"] = None
    return make_settings(None, options | {"methods": list(_entries(slot)), "datasets": [slot.to_run.dataset]})


def _entries(slot: Slot) -> Iterator[dict[str, Any]]:
    """Defaults are left out, so that two tables that mean the same cell name it alike."""
    to_run, defaults = slot.to_run, default_params(slot.to_run.method)
    for numbers in product(*map(range, to_run.repeat.values())) if to_run.method else ():
        params = to_run.params | dict(zip(to_run.repeat, numbers, strict=True))
        explicit = {name: value for name, value in params.items() if (name, value) not in defaults.items()}
        yield {"method": to_run.method, "params": explicit}
