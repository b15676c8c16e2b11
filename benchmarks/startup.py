"""The commands that should answer at once, against importing torch."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.common import Figure, timed

REPEATS = 5


def seconds(*arguments: str) -> float:
    """The median of several runs. Braces in an argument take a number that is new each time."""
    commands = ([sys.executable, *(part.format(time.time_ns()) for part in arguments)] for _ in range(REPEATS))
    return median(timed(subprocess.run, command, check=True, capture_output=True)[1] for command in commands)


def measure(_data_dir: Path) -> Iterator[Figure]:
    peer = seconds("-c", "import torch")
    for command in ("--help", "list methods", "list datasets"):
        ours = seconds("-m", "cbmbench", *command.split())
        source = f"{ours:.2f} against {peer:.2f} s"
        yield Figure(f"`cbmbench {command}`, share of `import torch`", ours / peer, source, at_most=0.25)
