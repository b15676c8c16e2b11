"""An append-only JSON Lines file that survives being cut off mid-line."""

import json
import logging
import threading
from pathlib import Path
from typing import Any

from cbmbench.storage import check_stamp, compact_json, stamp, write_text

log = logging.getLogger(__name__)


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
        return records[1:]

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
