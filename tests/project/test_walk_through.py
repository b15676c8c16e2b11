import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from conftest import ROOT, flags


def follow(page, cli, more):
    """`more` has the options to add to each command, by its name."""
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        for line in block.replace("\\\n", "").splitlines():
            command, _, target = line.partition(" > ")
            _, name, *arguments = shlex.split(command)
            result = cli(name, *arguments, *more.get(name, ()))
            assert result.code == 0
            if target:
                Path(target).write_text(result.out)


@pytest.mark.slow
def test_the_analysts_walk_through_runs_as_written(cli, hosted, tiny_bert):
    """Only the models differ from the page."""
    follow("walk-through.md", cli, {"fit": [*flags(hosted | {"embedder": tiny_bert}), "--folds", 1]})
    rows = pd.read_excel("all-tickets.xlsx")
    assert rows["predicted"].notna().sum() == 160
    assert (rows["predicted"] == rows["team"]).sum() > 80
    assert pd.read_excel("labelled.xlsx").set_index("message").loc["asdf qwer zxcv", "unsure"]


@pytest.mark.slow
def test_the_researchers_walk_through_runs_as_written(cli):
    follow("new-method.md", cli, {})
    assert all(part in Path("table.tex").read_text() for part in (r"top\_2", r"\textbf", "0.8], 10 shots"))
    assert len(pd.read_csv("figures.csv")) == 3 * 2 * 3
    assert Path("shots.pdf").stat().st_size and Path("weight.png").stat().st_size
