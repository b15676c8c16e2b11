"""The two walk-throughs, as written, from the installed wheel."""

import json
import re
import shlex
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from conftest import ROOT, flags
from installing import install, python

# One process for many commands spares the imports.
COMMANDS = """
import contextlib, json, sys
import cbmbench.cli.app as app
assert "site" in app.__file__ and "harness" not in app.__file__
for arguments, target in json.loads(sys.argv[1]):
    sys.argv = ["cbmbench", *arguments]
    with open(target, "w", encoding="utf-8") as stream, contextlib.redirect_stdout(stream):
        try:
            app.main()
        except SystemExit as stop:
            assert not stop.code, arguments
"""


def blocks(page, more):
    """Each block's commands and where their output goes. `more` has the options to add, by a command's name."""
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        lines = [line.partition(" > ") for line in block.replace("\\\n", "").splitlines()]
        commands = [(shlex.split(command)[1:], target or "said.txt") for command, _, target in lines]
        yield [([*words, *map(str, more.get(words[0], ()))], target) for words, target in commands]


def follow(parts, site):
    done = python("-c", COMMANDS, json.dumps([command for block in parts for command in block]), path=[site])
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_analysts_walk_through_runs_as_written(hosted, tiny_bert):
    """Only the models and their effort differ from the page."""
    del hosted["embedder"]
    quick = ["--set", "anchorcbm.rounds=1", "--set", "anchorcbm.clusters=12", "--set", "anchorcbm.epochs=1"]
    parts, site = list(blocks("walk-through.md", {"fit": [*flags(hosted), *quick]})), install(ROOT, "site")
    refit = next(at for at, block in enumerate(parts) if block[0][0][:3] == ["fit", "tickets.xlsx", "labelled.xlsx"])
    follow(parts[:refit], site)
    assert pd.read_excel("labelled.xlsx").set_index("message").loc["asdf qwer zxcv", "unsure"]
    book = openpyxl.load_workbook("labelled.xlsx")
    row = dict(zip((cell.value for cell in book["Labelled"][1]), book["Labelled"][2], strict=True))
    row["corrected"].value = wanted = "Access" if row["predicted"].value != "Access" else "Network"
    book.save("labelled.xlsx")
    follow(parts[refit:], site)
    rows = pd.read_excel("all-tickets.xlsx")
    assert rows["predicted"].notna().sum() == 160 and (rows["predicted"] == rows["team"]).sum() > 80
    assert json.loads(python("exported/classify.py", row["message"].value).stdout)["predicted"] == wanted


@pytest.mark.slow
def test_the_researchers_walk_through_runs_as_written(request):
    parts = list(blocks("new-method.md", {"reproduce": ["--data-dir", ROOT.parent / "shared" / "data"]}))
    follow(parts[:-1], site := install(ROOT, "site"))
    assert all(part in Path("table.tex").read_text() for part in (r"top\_2", r"\textbf", "0.8], 10 shots"))
    assert len(pd.read_csv("figures.csv")) == 3 * 2 * 3
    assert Path("shots.pdf").stat().st_size and Path("weight.png").stat().st_size
    request.getfixturevalue("shared_data")  # the last part needs a public data set
    follow(parts[-1:], site)
    assert re.search(r"sst2 +\| structcbm.*\| +[+-]\d", Path("said.txt").read_text())
