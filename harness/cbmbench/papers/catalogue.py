"""The tables that ship, found without importing anything heavy."""

import re
from pathlib import Path

from cbmbench.errors import unknown_name
from cbmbench.files import read_yaml

FOLDER = Path(__file__).parent / "tables"


def table_ids() -> list[str]:
    """StructCBM's first, each paper's in its own order."""

    def place(name: str) -> tuple[bool, list[str]]:
        return name.startswith("ctcbm"), [part.zfill(2) for part in re.split(r"(\d+)", name)]

    return sorted((file.stem for file in FOLDER.glob("*.yaml")), key=place)


def table_file(name: str) -> Path:
    if name not in table_ids():
        raise unknown_name("table", name, table_ids())
    return FOLDER / f"{name}.yaml"


def table_titles() -> dict[str, str]:
    return {name: read_yaml(table_file(name))["title"] for name in table_ids()}
