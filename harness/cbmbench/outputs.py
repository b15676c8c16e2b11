"""Write a file that the user named, without ever destroying a person's work."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cbmbench.errors import InputError, stop_if_disk_full
from cbmbench.files import content_digest, default_cache_dir, replacing, write_text

log = logging.getLogger(__name__)

WRITTEN_FOLDER = "written"


class OutputFile:
    """A file to write later. Making one refuses what could not be written, or should not be replaced.

    The cache notes the hash of each file written. A file with another hash is someone's work, and needs `overwrite`.
    """

    def __init__(self, path: Path, overwrite: bool = False, cache_dir: Path | None = None) -> None:
        self.path = path
        self._notes = (cache_dir or default_cache_dir()) / WRITTEN_FOLDER
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and _is_locked(path):
            raise InputError(f"{path} is open in another program, or read-only. Close it, or give another name.")
        self._replaceable = self._content()
        if not overwrite and self._replaceable and not (self._notes / self._replaceable).exists():
            raise InputError(
                f"{path} exists, and is not as cbmbench wrote it, so it may hold someone's work. "
                "Give another name, or add --overwrite."
            )
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write into {folder}. Give a file in another folder.")

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """Afterwards `path` is where it was written: beside the file, if someone changed or opened that meanwhile."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # It has no name until it is whole, so a killed process leaves no rows behind.
        with stop_if_disk_full(self.path.parent), tempfile.TemporaryFile(dir=self.path.parent) as spool:
            yield spool
            asked = self.path
            while self.path.exists() and (_is_locked(self.path) or self._content() != self._replaceable):
                self.path, self._replaceable = self.path.with_suffix(f".new{asked.suffix}"), None
            if self.path != asked:
                log.warning("%s was opened or changed meanwhile, so it is kept. The result is in %s.", asked, self.path)
            spool.seek(0)
            with replacing(self.path) as target:
                shutil.copyfileobj(spool, target)
        with suppress(OSError):  # without the note, the next command asks for --overwrite
            write_text(self._notes / content_digest(self.path), "")

    def write(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)

    def move(self, suffix: str) -> None:
        """Take another name. The caller vouches that a file of that name may be replaced."""
        self.path = self.path.with_suffix(suffix)
        self._replaceable = self._content()

    def _content(self) -> str | None:
        return content_digest(self.path) if self.path.is_file() and self.path.stat().st_size else None


def _is_locked(file: Path) -> bool:
    """Windows locks an open workbook, so that it cannot be opened for writing."""
    try:
        file.open("r+b").close()
    except PermissionError:
        return True
    return False
