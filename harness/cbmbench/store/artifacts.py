"""Folders that cells share, each with the receipt of its making."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from cbmbench.identity import ModelIdentity
from cbmbench.runs.meter import Meter, Receipt
from cbmbench.storage import digest, draft_folder, read_record, write_record

_RECEIPT = TypeAdapter(Receipt)


class Artifacts:
    """Laid out as KEY/MODELS/{receipt.json,files}: which models a build uses shows only as it runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str, are_current: Callable[[Mapping[str, ModelIdentity]], bool]) -> tuple[Path, Receipt] | None:
        for path in sorted((self.folder / key).glob("[!.]*/receipt.json")):
            receipt = _RECEIPT.validate_python(read_record(path, "artifact"))
            if are_current(receipt.models):
                return path.parent / "files", receipt
        return None

    def build(self, key: str, fill: Callable[[Path], None], meter: Meter) -> Path:
        with draft_folder(self.folder / key) as draft:
            (draft / "files").mkdir()
            with meter.receipt() as receipt:
                fill(draft / "files")
            record = _RECEIPT.dump_python(receipt, mode="json")
            write_record(draft / "receipt.json", "artifact", record)
            target = self.folder / key / digest(record["models"])
            with suppress(OSError):  # another process finished the same artifact first
                draft.rename(target)
        return target / "files"
