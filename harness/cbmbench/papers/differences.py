"""Every way in which a table's runs differ from the paper's."""

from collections.abc import Sequence

from cbmbench.papers.layout import Layout, setting_of
from cbmbench.papers.measuring import Measured
from cbmbench.runs.results import StoredCell

OPTIONS = ("llm", "annotator", "judge", "embedder", "shots", "test_size", "concept_sample", "context_window")


def differences(layout: Layout, measured: Sequence[Measured]) -> list[str]:
    ran = [own for own in measured if own.cells]
    places: dict[str, list[Measured]] = {}
    for own in ran:
        for change in _changes(own):
            places.setdefault(change, []).append(own)
    notes = [f"Differs from the paper: {change}{_where(among, ran)}." for change, among in places.items()]

    for own in measured:
        dataset = own.planned.dataset
        if dataset and own.slot.setting("data_dir") and (own.cells or own.values):
            name, sizes = dataset.config.name, f"{len(dataset.train):,} train and {len(dataset.test):,} test rows"
            notes.append(f"{name} is a local copy with {sizes} (paper: {layout.setup.split_sizes[name]}).")
    return list(dict.fromkeys(notes + (layout.setup.notes if ran else [])))


def _changes(own: Measured) -> list[str]:
    wish, in_paper = own.slot.wish, own.slot.in_paper
    names = [name for name in OPTIONS if _matters(name, own.cells[0])] + sorted(wish.params)
    pairs = {name: (setting_of(wish, name), setting_of(in_paper, name)) for name in names}
    return [f"{name} {_shown(name, a)} (paper: {_shown(name, b)})" for name, (a, b) in pairs.items() if a != b]


def _matters(option: str, cell: StoredCell) -> bool:
    role = {"concept_sample": "judge", "context_window": "llm"}.get(option, option)
    return option in ("shots", "test_size") or role in cell.result.models


def _shown(name: str, value: object) -> str:
    if value is None:
        return {"test_size": "all", "annotator": "the LLM"}.get(name, "no set value")
    return str(value)


def _where(among: Sequence[Measured], everything: Sequence[Measured]) -> str:
    text = ""
    for word, key in (("for", "method"), ("on", "dataset")):
        names = dict.fromkeys(getattr(own.slot.wish, key) for own in among)
        if len(names) < len({getattr(own.slot.wish, key) for own in everything}):
            text += f" {word} {', '.join(names)}"
    return text
