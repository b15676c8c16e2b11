"""The commands that should answer at once, against importing torch."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.common import Figure, timed

REPEATS = 5


def seconds(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return median(timed(subprocess.run, command, check=True, capture_output=True)[1] for _ in range(REPEATS))


def measure(_data_dir: Path) -> Iterator[Figure]:
    peer = seconds("-c", "import torch")
    for command in ("--help", "list methods", "list datasets"):
        ours = seconds("-m", "cbmbench", *command.split())
        source = f"{ours:.2f} against {peer:.2f} s"
        yield Figure(f"`cbmbench {command}`, share of `import torch`", ours / peer, source, at_most=0.25)
