"""A data set's YAML config."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cbmbench import plugins
from cbmbench.data.labels import folded
from cbmbench.data.records import Source
from cbmbench.errors import InputError, invalid
from cbmbench.storage import read_yaml

Split = Literal["train", "validation", "test"]
FILE_DESCRIPTION = "Texts are sorted into classes."


class DatasetConfig(BaseModel):
    """docs/datasets.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    description: str
    hub: str | None = None
    hub_config: str | None = None
    revision: str | None = None
    files: dict[Split, Path] = {}
    folder: str | None = None
    text_column: str | Annotated[list[str], Field(min_length=1)] = "text"
    label_column: str = "label"
    no_header: bool = False
    encoding: str | None = None
    labels: list[str] | None = None
    first_label_id: int = 0
    classes: list[str] | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    labelled_by: str = ""
    licence: str = ""
    citation: str = ""
    seen_by: list[str] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.hub) == bool(self.files):
            raise ValueError("give either 'hub' or 'files'")
        for names in (self.labels, self.classes):
            if names is not None and (len(names) < 2 or len(set(names)) < len(names)):
                raise ValueError("'labels' and 'classes' each need two or more different names")
        return self

    @property
    def text_columns(self) -> list[str]:
        """Several are joined into one text. Without a header, the default is the first column."""
        if self.no_header and self.text_column == "text":
            return ["1"]
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column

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
        raise invalid(str(path), error, DatasetConfig.model_fields) from None
    return config.model_copy(update={"files": {split: path.parent / file for split, file in config.files.items()}})
