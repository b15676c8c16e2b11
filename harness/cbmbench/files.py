"""Hashes, atomic writes, append-only logs and format versions."""

import filecmp
import gzip
import hashlib
import json
import logging
import os
import shutil
import threading
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from cbmbench.errors import DamagedFileError, InputError, unambiguous

FORMAT_VERSIONS = dict.fromkeys(
    ("answers", "artifact", "bundle", "cache", "journal", "ledger", "library", "model", "result", "rows", "sources"), 1
) | {"model": 3, "result": 2, "sources": 3}

_REPLACED = ".replaced-"

_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
compact_json = json.JSONEncoder(separators=(",", ":")).encode

log = logging.getLogger(__name__)


def digest(value: object) -> str:
    """128 bits of the SHA-256 of a JSON value."""
    return hashlib.sha256(_canonical_json(value).encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """Hash a file's bytes, or all the files of a folder, wherever it lies."""
    if path.is_dir():
        files = [file for file in path.rglob("*") if file.is_file()]
        return digest({file.relative_to(path).as_posix(): content_digest(file) for file in files})
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def file_hashes(path: Path) -> list[str]:
    """Of its path and of its content, by which a file is known again after an edit or after a move."""
    return [digest(str(path.resolve())), content_digest(path)]


def is_same_file(first: Path, second: Path) -> bool:
    """Also through links, and on a file system that ignores case."""
    return first.exists() and second.exists() and first.samefile(second)


def stamp(kind: str) -> dict[str, Any]:
    return {"format": kind, "version": FORMAT_VERSIONS[kind]}


def check_stamp(record: Any, kind: str, path: Path) -> None:
    if not isinstance(record, dict) or record.get("format") != kind or type(record.get("version")) is not int:
        raise DamagedFileError(f"{path} is not a cbmbench {kind} file. Check the path.")
    if record["version"] > FORMAT_VERSIONS[kind]:
        raise InputError(f"{path} has {kind} format {record['version']}. Upgrade cbmbench to read it.")


def plain_or_gzipped(path: Path) -> Path:
    """The path, unless only what `gzip` makes of it is there."""
    gzipped = path.with_name(f"{path.name}.gz")
    return gzipped if gzipped.is_file() and not path.is_file() else path


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as stream:
            return stream.read()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DamagedFileError(f"{path} is not a whole gzip file. Restore it.") from None
    except OSError as error:
        raise DamagedFileError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise DamagedFileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path) -> Any:
    return _parse_json(read_text(path), path, first_line=1)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each line's number and value, passing over blank lines."""
    # Not splitlines(): it also breaks at U+2028, which JSON strings may hold.
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, _parse_json(line, path, first_line=number)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DamagedFileError(f"{path}, line {line}, is not valid JSON ({error.msg}). Mend or restore it.") from None


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    import yaml

    class Loader(yaml.BaseLoader if as_text else yaml.SafeLoader):  # type: ignore[misc]
        def compose_mapping_node(self, anchor: Any) -> Any:
            node = super().compose_mapping_node(anchor)
            unambiguous(((str(key.value), str(value.value)) for key, value in node.value), str(path))
            return node

    try:
        content = yaml.load(read_text(path), Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'key: value' lines.")
    return content


def read_record(path: Path, kind: str) -> dict[str, Any]:
    record = read_json(path)
    check_stamp(record, kind, path)
    return {key: value for key, value in record.items() if key not in ("format", "version")}


def write_record(path: Path, kind: str, record: dict[str, Any]) -> None:
    write_text(path, record_text(kind, record))


def record_text(kind: str, record: dict[str, Any]) -> str:
    return json.dumps(stamp(kind) | record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file is replaced only once all is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(path)
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())  # else a power cut can leave the new name with an empty file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def default_cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("CBMBENCH_CACHE_DIR") or user_cache_path("cbmbench")).absolute()


def give_usual_modes(folder: Path) -> None:
    """Make its files as readable as the folder is. safetensors writes for the owner alone, whatever the umask."""
    for file in filter(Path.is_file, folder.rglob("*")):
        with suppress(OSError):  # some file systems have no modes
            file.chmod(folder.stat().st_mode & 0o666)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder to fill and then `publish`; it is removed if that never happens."""
    draft = _draft_beside(parent / "folder")
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, target: Path) -> None:
    """Until the draft is in place, the old folder is kept under a name that `recover_folders` knows."""
    old = target.with_name(f"{_REPLACED}{target.name}")
    give_usual_modes(draft)
    try:
        if target.exists():
            target.rename(old)
        draft.rename(target)
    finally:
        _settle(old)


def link_to_equal(file: Path, others: Iterable[Path]) -> None:
    """Make the file a hard link to the first of the others that has the same bytes."""
    for other in others:
        link = _draft_beside(file)
        with suppress(OSError):  # on a file system without links, the copy stays
            link.hardlink_to(other)  # before comparing, since another process may replace it
            if filecmp.cmp(link, file, shallow=False):
                link.replace(file)
                return
        link.unlink(missing_ok=True)


def recover_folders(parent: Path) -> None:
    """Undo what a killed process left half done. The caller must be the only writer."""
    for old in parent.glob(f"{_REPLACED}*"):
        _settle(old)
    for draft in parent.glob(".tmp-*"):
        shutil.rmtree(draft, ignore_errors=True)


def _settle(old: Path) -> None:
    target = old.with_name(old.name.removeprefix(_REPLACED))
    if old.exists() and not target.exists():
        old.rename(target)
    shutil.rmtree(old, ignore_errors=True)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".tmp-{uuid.uuid4().hex}")


class LogFile:
    """The first line is the format stamp. Without a path, nothing is kept."""

    def __init__(self, path: Path | None, kind: str) -> None:
        self._path = path
        self._kind = kind
        self._lock = threading.Lock()
        self._ready = False

    def read(self) -> list[dict[str, Any]]:
        if self._path is None or not self._path.exists():
            return []
        records = []
        for line in self._path.read_bytes().splitlines():
            try:
                records.append(json.loads(line))
            except ValueError:
                continue  # the writer was killed, or the disk filled, in this line
        if not records:
            log.warning("%s is cut short, so what it recorded is no longer counted. Restore it if you can.", self._path)
            return []
        check_stamp(records[0], self._kind, self._path)
        return [record for record in records if record != records[0]]  # files that were joined repeat the stamp

    def append(self, record: dict[str, Any]) -> None:
        if self._path is None:
            return
        with self._lock:
            line = compact_json(record) + "\n"
            if not self._ready:
                if not self._path.exists() or b"}" not in self._path.read_bytes():
                    write_text(self._path, compact_json(stamp(self._kind)) + "\n")
                elif not self._path.read_bytes().endswith(b"\n"):
                    line = "\n" + line
                self._ready = True
            with self._path.open("a", encoding="utf-8") as stream:
                stream.write(line)
