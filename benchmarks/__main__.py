"""python -m benchmarks DATA_DIR [NAME ...]"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from tabulate import tabulate

from benchmarks.common import measure_by_name

NAMES = [
    "embedding",
    "emulation",
    "annotation",
    "in_context",
    "finetuning",
    "alpha_sweep",
    "startup",
    "scaling",
    "llm_client",
    "ctcbm_heads",
    "sparsecbm_memory",
    "large_file",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=import_module("benchmarks").__doc__)
    parser.add_argument("data_dir", type=Path, help="as for cbmbench run --data-dir")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is called {min(unknown)}; choose from {', '.join(NAMES)}")
    rows = []
    for name in arguments.names or NAMES:
        # A new process each, so that none inherits another's models or peak memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows += [figure.row() for figure in process.submit(measure_by_name, name, arguments.data_dir).result()]
    print(tabulate(rows, ["Figure", "Measured", "Target", "", "From"], "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
