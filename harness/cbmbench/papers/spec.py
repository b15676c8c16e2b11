"""What the YAML files of tables and of the papers' set-ups hold."""

from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from cbmbench.files import read_yaml
from cbmbench.papers.catalogue import table_file

SCALES = ("smoke", "study", "cpu", "paper")


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Heading(_Strict):
    """A row or a column, and what it asks for.

    `name` may hold {llm}, {embedder}, {backbone} and {shots}, so that it names what really ran. `repeat` runs a
    parameter from 0 to below its number. `says` stands in place of a figure. `tag` is for rules to find it by.
    With `datasets`, it runs on those alone.
    """

    name: str = ""
    method: str | None = None
    dataset: str | None = None
    figure: str | None = None
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}
    repeat: dict[str, int] = {}
    says: str | None = None
    steps: list[str] = []  # for the figures calls:classes and calls:pairs, which divide these steps' calls
    tag: str | None = None
    datasets: list[str] = []

    def with_(self, other: "Heading") -> "Heading":
        given = other.model_dump(exclude_defaults=True, exclude={"name"})
        merged = {name: getattr(self, name) | getattr(other, name) for name in ("params", "options")}
        return self.model_copy(update=given | merged)


class Claim(_Strict):
    """That the row `ours` leads each of the `rivals` by a `measure`, or is no further behind than a `floor`.

    A smaller effect than the `margin`, in the measure's unit, counts as none.
    """

    text: str
    ours: str
    rivals: list[str] = []
    datasets: list[str]
    measure: str = "accuracy"
    margin: float = 1.0
    floor: float | None = None


class TableSpec(_Strict):
    """`rows` and `columns` are lists of levels, which nest.

    `published` has a line a row. In it, - is no figure, and ~ marks one that ours cannot be subtracted from.
    """

    id: str
    title: str
    every: Heading = Heading()
    rows: list[list[Heading]]
    columns: list[list[Heading]]
    published: str = ""
    in_paper: bool = True
    percent: bool = False
    plot: bool = False
    claims: list[Claim] = []
    notes: list[str] = []

    @property
    def paper(self) -> str:
        return self.id.partition("-")[0]


class Rule(_Strict):
    """Applies where each key of `when` (method, dataset, tag or an option) has one of the listed values."""

    when: dict[str, list[Any]] = {}
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}
    skip: str | None = None


class Scale(_Strict):
    replace: dict[str, str] = {}
    rules: list[Rule] = []


class Setup(_Strict):
    """A table's own settings win over the paper's `rules`, and a scale's win over both."""

    citation: str
    rules: list[Rule]
    scales: dict[str, Scale]
    retired: dict[str, date] = {}  # from that day on
    split_sizes: dict[str, str] = {}
    notes: list[str] = []


def read_table(name: str) -> TableSpec:
    return TableSpec.model_validate(read_yaml(table_file(name)) | {"id": name})


def read_setup(paper: str) -> Setup:
    return Setup.model_validate(read_yaml(Path(__file__).parent / "setups" / f"{paper}.yaml"))
