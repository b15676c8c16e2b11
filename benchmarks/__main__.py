"""python -m benchmarks DATA_DIR [NAME ...]"""

import argparse
from importlib import import_module
from pathlib import Path

from tabulate import tabulate

from benchmarks.common import in_own_process, measure_by_name
from cbmbench.errors import configure_libraries

NAMES = [
    "cell",
    "demo",
    "llm",
    "annotation",
    "embedding",
    "shortcuts",
    "emulation",
    "alpha_sweep",
    "startup",
    "prediction",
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
    configure_libraries()
    rows = []
    for name in arguments.names or NAMES:
        rows += [figure.row() for figure in in_own_process(measure_by_name, name, arguments.data_dir)]
    print(tabulate(rows, ["Figure", "Measured", "Target", "", "From"], "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
