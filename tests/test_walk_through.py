import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest

from conftest import ROOT, flags


@pytest.mark.slow
def test_the_walk_through_runs_as_written(cli, hosted, tiny_bert):
    """Only the models differ from the page."""
    shutil.copytree(ROOT / "examples" / "tickets", ".", dirs_exist_ok=True)
    models, printed = flags(hosted | {"embedder": tiny_bert}), ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "walk-through.md").read_text(), re.S):
        if language == "json":
            Path("concepts.json").write_text(Path("concepts.json").read_text().replace("[", f"[{block}", 1))
            continue
        for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
            if program == "cp":
                (source,) = Path().glob(arguments[0])
                shutil.copy(source, arguments[1])
                continue
            result = cli(*arguments, *(models if arguments[0] == "run" else []))
            assert result.code == 0, result.err
            printed += result.out
    assert "12 scored texts" in printed
    assert ", as you set it" in printed
    rows = list(csv.DictReader(Path("labelled.csv").read_text("utf-8-sig").splitlines()))
    assert [row["predicted"] in ("Access", "Hardware", "Network") for row in rows] == [True] * 6
