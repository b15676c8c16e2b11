"""Folders that cells share, each with the receipt of its making."""

import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from cbmbench.errors import DamagedFileError
from cbmbench.identity import ModelIdentity
from cbmbench.integrity import file_digests, find_change, find_damage
from cbmbench.runs.meter import Meter, Receipt
from cbmbench.storage import digest, draft_folder, read_record, write_record

log = logging.getLogger(__name__)

_RECEIPT = TypeAdapter(Receipt)


class Artifacts:
    """Laid out as KEY/MODELS/{receipt.json,files}: which models a build uses shows only as it runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str, are_current: Callable[[Mapping[str, ModelIdentity]], bool]) -> tuple[Path, Receipt] | None:
        for path in sorted((self.folder / key).glob("[!.]*/receipt.json")):
            files = path.parent / "files"
            try:
                record = read_record(path, "artifact")
                receipt = _RECEIPT.validate_python(record)
                if not are_current(receipt.models):
                    continue
                fault = find_change(files, record["digests"]) if "digests" in record else find_damage(files)
            except (DamagedFileError, ValidationError):
                fault = f"{path} is damaged."
            if fault is None:
                return files, receipt
            log.warning("%s It is made again.", fault)
            shutil.rmtree(path.parent, ignore_errors=True)
        return None

    def build(self, key: str, fill: Callable[[Path], None], meter: Meter) -> Path:
        with draft_folder(self.folder / key) as draft:
            (draft / "files").mkdir()
            with meter.receipt() as receipt:
                fill(draft / "files")
            record = _RECEIPT.dump_python(receipt, mode="json")
            write_record(draft / "receipt.json", "artifact", record | {"digests": file_digests(draft / "files")})
            target = self.folder / key / digest(record["models"])
            if not (target / "receipt.json").exists():
                shutil.rmtree(target, ignore_errors=True)
            with suppress(OSError):  # another process finished the same artifact first
                draft.rename(target)
        return target / "files"
