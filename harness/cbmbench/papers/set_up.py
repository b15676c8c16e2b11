"""Say how a table's cells ran, beside how its paper ran them."""

from collections.abc import Sequence
from typing import NamedTuple

from cbmbench.formats import Table, markdown_text
from cbmbench.papers.layout import Layout, setting_of
from cbmbench.papers.measure import Measured
from cbmbench.results.cells import StoredCell

OPTIONS = ("llm", "annotator", "judge", "embedder", "shots", "test_size", "concept_sample", "context_window")


class Setting(NamedTuple):
    name: str
    here: str
    in_paper: str


def set_up_notes(layout: Layout, measured: Sequence[Measured]) -> list[str]:
    return [
        f"Differs from the paper: {setting.name} is {setting.here} (paper: {setting.in_paper}){where}."
        for setting, where in _places(measured).items()
        if setting.here != setting.in_paper
    ] + _data_notes(layout, measured)


def set_up_section(layout: Layout, measured: Sequence[Measured]) -> str:
    """In Markdown; empty for a table that needs neither cells nor data."""
    places, notes = _places(measured), _data_notes(layout, measured)
    rows = [
        [name, here, "the same" if here == in_paper else in_paper, where.strip()]
        for (name, here, in_paper), where in sorted(places.items(), key=lambda place: place[0].name)
    ]
    seeds: dict[str, list[Measured]] = {}
    for entry in (ran := [entry for entry in measured if entry.cells]):
        seeds.setdefault(", ".join(dict.fromkeys(str(cell.result.seed) for cell in entry.cells)), []).append(entry)
    rows += [["seeds", listed, "", _where(among, ran).strip()] for listed, among in seeds.items()]
    for row in rows:
        row[3] = row[3] or ("elsewhere" if sum(other[0] == row[0] for other in rows) > 1 else "everywhere")
    if rows and not layout.spec.in_paper:
        return Table(["Setting", "Here", "Where"], [[*row[:2], row[3]] for row in rows], 3, notes).markdown()
    if rows:
        return Table(["Setting", "Here", "In the paper", "Where"], rows, 4, notes).markdown()
    return "\n".join(f"- {markdown_text(note)}" for note in notes)


def _places(measured: Sequence[Measured]) -> dict[Setting, str]:
    ran = [entry for entry in measured if entry.cells]
    places: dict[Setting, list[Measured]] = {}
    for entry in ran:
        for setting in _settings(entry):
            places.setdefault(setting, []).append(entry)
    return {setting: _where(among, ran) for setting, among in places.items()}


def _data_notes(layout: Layout, measured: Sequence[Measured]) -> list[str]:
    notes = []
    for entry in measured:
        dataset = entry.planned.dataset
        if dataset and entry.slot.setting("data_dir") and (entry.cells or entry.values):
            name, sizes = dataset.config.name, f"{len(dataset.train):,} train and {len(dataset.test):,} test rows"
            in_paper = layout.setup.split_sizes.get(name, "not used")
            notes.append(f"{name} is a local copy with {sizes} (paper: {in_paper}).")
    results = [cell.result for entry in measured for cell in entry.cells]
    notes += [f"{result.dataset}: {warning}" for result in results for warning in result.data_warnings]
    return list(dict.fromkeys(notes + (layout.setup.notes if results else [])))


def _settings(entry: Measured) -> list[Setting]:
    """The options that bear on its cells, and the parameters that differ from the paper's."""
    to_run, in_paper = entry.slot.to_run, entry.slot.in_paper
    names = [name for name in OPTIONS if _matters(name, entry.cells[0])]
    names += [name for name in sorted(to_run.params) if setting_of(to_run, name) != setting_of(in_paper, name)]
    here = {name: setting_of(to_run, name) for name in names}
    # Left unset, the annotator is the LLM only if that is hosted.
    models = entry.cells[0].result.models
    if "annotator" in models and (annotator := models["annotator"].name) != entry.slot.setting("llm"):
        here["annotator"] = annotator
    stated = {*in_paper.params, *in_paper.options, "test_size", "annotator"}
    return [
        Setting(
            name, _shown(name, here[name]), _shown(name, setting_of(in_paper, name)) if name in stated else "not stated"
        )
        for name in names
    ]


def _matters(option: str, cell: StoredCell) -> bool:
    role = {"concept_sample": "judge", "context_window": "llm"}.get(option, option)
    return option in ("shots", "test_size") or role in cell.result.models


def _shown(name: str, value: object) -> str:
    if value is None:
        return {"test_size": "all", "annotator": "the LLM"}.get(name, "not set")
    return str(value)


def _where(among: Sequence[Measured], everything: Sequence[Measured]) -> str:
    text = ""
    for word, key in (("for", "method"), ("on", "dataset")):
        names = dict.fromkeys(getattr(entry.slot.to_run, key) for entry in among)
        if len(names) < len({getattr(entry.slot.to_run, key) for entry in everything}):
            text += f" {word} {', '.join(names)}"
    return text
