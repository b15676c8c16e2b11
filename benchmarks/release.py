"""Run a command from an empty cache, in this checkout or in version 0.1.0, which is installed apart."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.common import WORK, gigabytes

RELEASE = "e8e8cccec3ae7a8ab1eb4477ec31a5707058300b"


@dataclass(frozen=True)
class ColdRun:
    seconds: float
    peak_gigabytes: float
    finished: bool
    results: list[dict[str, Any]]


def released_python() -> Path:
    folder = WORK / "release"
    python = folder / "venv" / "bin" / "python"
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-c", "constraints.txt", "."], cwd=folder, check=True)
        (folder / "installed").touch()
    return python


def cold_run(name: str, arguments: list[str], released: bool, most_seconds: float | None = None) -> ColdRun:
    """A run takes up to hours, so it is kept under its `name`, and an interrupted benchmark goes on from there."""
    kept = WORK / f"{name}-{'release' if released else 'checkout'}.json"
    if not kept.exists():
        python = released_python() if released else Path(sys.executable)
        run = _run([str(python), "-m", "cbmbench", *arguments], kept.with_suffix(".log"), most_seconds)
        kept.write_text(json.dumps(asdict(run)))
    return ColdRun(**json.loads(kept.read_text()))


def _run(command: list[str], log: Path, most_seconds: float | None) -> ColdRun:
    """The run and its cache stay in a folder beside the log, so that its answers can be exported."""
    scratch = log.with_suffix("").resolve()
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    with log.open("w") as output:
        environment = os.environ | {"CBMBENCH_CACHE_DIR": f"{scratch}/cache"}
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=output, stderr=output)
        timer = threading.Timer(most_seconds or threading.TIMEOUT_MAX, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        timer.cancel()
        if status and not (most_seconds and seconds >= most_seconds):
            raise SystemExit(f"{' '.join(command)} failed. Its output is in {log}.")
        results = [json.loads(file.read_text()) for file in sorted(scratch.rglob("cells/[!.]*/result.json"))]
    return ColdRun(seconds, gigabytes(usage), not status, results)
