"""A data set's config, and its rows once they are loaded."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cbmbench import plugins
from cbmbench.api.concepts import Concept
from cbmbench.data.labels import folded
from cbmbench.data.records import Source
from cbmbench.errors import InputError, invalid
from cbmbench.files import digest, file_hashes, read_yaml

Split = Literal["train", "validation", "test"]
FILE_DESCRIPTION = "Texts are sorted into classes."


class LabelledConcept(Concept):
    """A concept that people have labelled in a column: as yes or no, or else by the `value` that means present."""

    column: str | None = None
    value: str | None = None

    @property
    def column_name(self) -> str:
        return self.column or self.name

    def plain(self) -> Concept:
        return Concept(**self.model_dump(exclude={"column", "value"}))


class DatasetConfig(BaseModel):
    """docs/datasets.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    description: str
    hub: str | None = None
    hub_config: str | None = None
    revision: str | None = None
    hub_file: str | None = None
    hub_label_spaces: str | None = None
    hub_splits: dict[Split, str] = {}
    hub_columns: dict[str, str] = {}
    files: dict[Split, Path] = {}
    more_files: list[Path] = []
    folder: str | None = None
    text_column: str | Annotated[list[str], Field(min_length=1)] = "text"
    label_column: str = "label"
    no_header: bool = False
    encoding: str | None = None
    labels: list[str] | None = None
    first_label_id: int = 0
    classes: list[str] | None = None
    label_groups: dict[str, list[str]] = {}
    blank_values: list[str] = []
    concepts: list[LabelledConcept] = []
    class_descriptions: dict[str, Annotated[str, Field(min_length=1)]] = {}
    hidden_concepts: str | None = None
    family_column: str | None = None
    edit_column: str | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    public: bool = False
    labelled_by: str = ""
    licence: str = ""
    citation: str = ""
    seen_by: list[str] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.hub and self.files) or not (self.hub or self.files or self.folder):
            raise ValueError("give either 'hub' or 'files'")
        for names in (self.labels, self.classes):
            if names is not None and (len(names) < 2 or len(set(names)) < len(names)):
                raise ValueError("'labels' and 'classes' each need two or more different names")
        names = [folded(concept.name) for concept in self.labelled_concepts]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two concepts are called '{repeated[0]}'; rename one")
        if self.edit_column and not self.family_column:
            raise ValueError("'edit_column' needs a 'family_column', which ties each edit to its original")
        return self

    @property
    def labelled_concepts(self) -> list[LabelledConcept]:
        """A class with a description is a concept too."""
        return self.concepts + [
            LabelledConcept(name=name, description=text, label=name, column=self.label_column, value=name)
            for name, text in self.class_descriptions.items()
        ]

    @property
    def annotation_columns(self) -> list[str]:
        """The columns that are read beside the text and the label."""
        others = self.family_column, self.edit_column, self.hidden_concepts
        columns = [*(concept.column_name for concept in self.concepts), *others]
        return list(dict.fromkeys(filter(None, columns)))

    @property
    def text_columns(self) -> list[str]:
        """Several are joined into one text. Without a header, the default is the first column."""
        if self.no_header and self.text_column == "text":
            return ["1"]
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column

    @property
    def all_files(self) -> list[Path]:
        return [*self.files.values(), *self.more_files]

    def with_paths(self, moved: Callable[[Path], Path]) -> Self:
        files = {split: moved(file) for split, file in self.files.items()}
        return self.model_copy(update={"files": files, "more_files": list(map(moved, self.more_files))})

    def source(self, path: Path) -> Source:
        label_column = "2" if self.no_header and self.label_column == "label" else self.label_column
        if folded(label_column) in map(folded, self.text_columns):
            raise InputError(f"The column '{label_column}' is both text and label. Check --label-column.")
        return Source(path, self.text_columns, label_column, self.encoding, not self.no_header)


def is_data_file(name_or_path: str | Path) -> bool:
    registered = any(offer.name == str(name_or_path) for offer in plugins.offers("data set"))
    return not registered and Path(name_or_path).suffix.lower() not in ("", ".yaml", ".yml")


def find_config(name_or_path: str | Path) -> DatasetConfig:
    """Of a registered name, a YAML config or a data file."""
    path = Path(name_or_path)
    name = path.stem
    if is_data_file(name_or_path):
        return DatasetConfig(name=name, description=FILE_DESCRIPTION, files={"train": path}, test_fraction=0.3)
    if path.suffix.lower() not in (".yaml", ".yml"):
        name = str(name_or_path)
        path = Path(plugins.find("data set", name).target)
    try:
        # Every scalar stays text, so that the labels no, 01 and 1.10 stay as typed.
        config = DatasetConfig.model_validate({"name": name} | read_yaml(path, as_text=True))
    except ValidationError as error:
        in_concept = any(len(found["loc"]) > 2 and found["type"] == "extra_forbidden" for found in error.errors())
        raise invalid(str(path), error, (LabelledConcept if in_concept else DatasetConfig).model_fields) from None
    return config.with_paths(path.parent.joinpath)


class Row(NamedTuple):
    position: int  # in its split, before classes are left out
    text: str
    label: str


class Annotation(NamedTuple):
    """What a row holds beside its text and class."""

    concepts: tuple[bool | None, ...] = ()  # people's labels of the config's concepts; None where unknown
    family: str = ""  # shared by a text, its edits and its near copies
    is_edit: bool = False
    hidden: tuple[str, ...] = ()  # its values under `hidden_concepts`; none where that is unknown


Annotations = Mapping[Row, Annotation]


def family_key(row: Row, annotations: Annotations) -> int:
    """Equal within a family or, for rows without one, for copies of a text."""
    family = annotations[row].family if annotations else ""
    return hash(("family", family)) if family else text_key(row.text)


def with_near_copies(rows: Sequence[Row], annotations: Annotations, groups: Sequence[int]) -> Annotations:
    """The annotations, with each of the rows' `groups` of near copies in one family."""
    from scipy.cluster.hierarchy import DisjointSet

    shared = {group for at, group in enumerate(groups) if group != at}
    if not shared:
        return annotations
    alone, families = Annotation(), DisjointSet()
    names = [
        annotations.get(row, alone).family or (f"copies {group}" if group in shared else "")
        for row, group in zip(rows, groups, strict=True)
    ]
    for name, group in zip(names, groups, strict=True):
        families.add(name)
        families.merge(names[group], name)
    return {
        row: annotations.get(row, alone)._replace(family=families[name]) if name else annotations.get(row, alone)
        for row, name in zip(rows, names, strict=True)
    }


def families_of(rows: Sequence[Row], annotations: Annotations) -> dict[str, str]:
    """As `Task.families` has them."""
    return {row.text: annotations[row].family for row in rows if annotations and annotations[row].family}


def text_key(text: str) -> int:
    """Equal for copies of a text, whatever their case and spacing. It holds within one process only."""
    return hash(canonical_text(text))


def canonical_text(text: str) -> str:
    return " ".join(text.casefold().split())


@dataclass(frozen=True)
class Dataset:
    config: DatasetConfig
    classes: tuple[str, ...]
    train: Sequence[Row]
    validation: Sequence[Row]
    test: Sequence[Row]
    warnings: Sequence[str] = ()
    unlabelled_texts: Sequence[str] = ()  # those of the train split
    numbered: Sequence[tuple[Sequence[Row], Sequence[int]]] = ()  # each file's rows, and their numbers in it
    annotations: Annotations = field(default_factory=dict)  # of every row, or of none
    corrected: Set[str] = frozenset()  # the canonical texts whose label a person gave in place of a prediction

    def family_key(self, row: Row) -> int:
        return family_key(row, self.annotations)

    def keys_of(self, rows: Sequence[Row]) -> set[int]:
        """By which `is_among` knows their texts and families."""
        return {text_key(row.text) for row in rows} | {self.family_key(row) for row in rows if self.annotations}

    def is_among(self, row: Row, keys: set[int]) -> bool:
        return text_key(row.text) in keys or (bool(self.annotations) and self.family_key(row) in keys)

    def number_of(self, row: Row) -> int:
        """As a spreadsheet or an editor counts."""
        files = (numbers for rows, numbers in self.numbered if row.position < len(rows) and rows[row.position] is row)
        return numbers[row.position] if (numbers := next(files, None)) else row.position + 1

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.config.description, self.classes, self.train, self.validation, self.test])

    @cached_property
    def file_hashes(self) -> tuple[str, ...]:
        return tuple(part for file in self.config.all_files for part in file_hashes(file))

    @cached_property
    def test_keys(self) -> set[int]:
        return self.keys_of(self.test)

    @cached_property
    def repeated_in_held_out(self) -> set[int]:
        """The positions of the training rows whose text or family is also in the test or validation split."""
        held_out = self.test_keys | self.keys_of(self.validation)
        return {row.position for row in self.train if self.is_among(row, held_out)}
