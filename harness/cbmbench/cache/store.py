"""Everything that outlives a cell, opened together: answers, vectors, artifacts and a run's accounts."""

import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from cbmbench.accounting.ledger import Budget, Ledger
from cbmbench.accounting.usage import ModelIdentity, Tracker, Usage
from cbmbench.cache.answers import Answers
from cbmbench.cache.database import Database
from cbmbench.cache.exports import UsedKeys
from cbmbench.errors import DamagedFileError, InputError
from cbmbench.files import default_cache_dir, digest, draft_folder, give_usual_modes, read_record, write_record
from cbmbench.integrity import file_digests, find_change

log = logging.getLogger(__name__)

_USAGE = TypeAdapter(Usage)


class Artifacts:
    """Laid out as KEY/MODELS/{receipt.json,files}: which models a build uses shows only as it runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str, are_current: Callable[[Mapping[str, ModelIdentity]], bool]) -> tuple[Path, Usage] | None:
        for path in sorted((self.folder / key).glob("[!.]*/receipt.json")):
            files = path.parent / "files"
            try:
                record = read_record(path, "artifact")
                usage = _USAGE.validate_python(record)
                if not are_current(usage.models):
                    continue
                fault = find_change(files, record["digests"])
            except (DamagedFileError, ValidationError, KeyError):
                fault = f"{path} is damaged."
            if fault is None:
                return files, usage
            log.warning("%s It is made again.", fault)
            shutil.rmtree(path.parent, ignore_errors=True)
        return None

    def build(self, key: str, fill: Callable[[Path], None], tracker: Tracker) -> Path:
        with draft_folder(self.folder / key) as draft:
            (draft / "files").mkdir()
            with tracker.recording() as usage:
                fill(draft / "files")
            if error := tracker.unusable_majority():  # stored, it would keep a rerun from asking again
                raise error
            record = _USAGE.dump_python(usage, mode="json")
            write_record(draft / "receipt.json", "artifact", record | {"digests": file_digests(draft / "files")})
            give_usual_modes(draft)
            target = self.folder / key / digest(record["models"])
            if not (target / "receipt.json").exists():
                shutil.rmtree(target, ignore_errors=True)
            with suppress(OSError):  # another process finished the same artifact first
                draft.rename(target)
        return target / "files"


class Store:
    """Without a `run` folder, the ledger and the used_keys are not kept."""

    def __init__(
        self,
        cache_dir: Path | None,
        run: Path | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self.cache_dir = cache_dir or default_cache_dir()
        _check_cache_format(self.cache_dir)
        self.answers = Answers(self.cache_dir)
        self.vectors = Database(self.cache_dir / "vectors")
        self.artifacts = Artifacts(self.cache_dir / "artifacts")
        self.used_keys = UsedKeys(run)
        self.ledger = Ledger(run)
        self.budget = Budget(max_usd, max_calls, self.ledger.entries())
        if max_usd is not None and self.budget.has_unpriced:
            raise InputError(f"{run} holds calls of unknown price, so --budget cannot count them. Use --max-calls.")

    def close(self) -> None:
        self.answers.close()
        self.vectors.close()


def _check_cache_format(cache_dir: Path) -> None:
    marker = cache_dir / "cache.json"
    if marker.is_file():
        with suppress(DamagedFileError):  # it holds only the version, and is written again
            read_record(marker, "cache")
            return
    try:
        write_record(marker, "cache", {})
    except OSError as error:
        raise InputError(f"Cannot make a cache in {cache_dir}: {error.strerror}. Use another --cache-dir.") from None
