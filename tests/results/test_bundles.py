import shutil
import zipfile
from pathlib import Path

import pytest

import cbmbench
from conftest import direct


@pytest.fixture
def packed(cli, hosted):
    """The command that made `run`, which is also in `run.zip`."""
    command = [*direct(6, hosted), "-m", "anchorcbm", "--shots", 2]
    assert (cli(*command, "--out", "run").code, cli("pack", "run", "--out", "run.zip").code) == (0, 0)
    return command


def test_every_reading_command_opens_a_bundle_as_it_opens_the_folder(packed, cli):
    for command in (["table"], ["leaderboard"], ["cost"], ["table", "--format", "csv"]):
        assert cli(*command, "run.zip").out == cli(*command, "run").out != ""
    assert cli("check", "run", "--against", "run.zip").code == cli("check", "run.zip", "--against", "run").code == 0
    assert cli("plot", "run.zip").code == cli("report", "run.zip").code == 0
    assert Path("run-report.html").is_file()
    assert cbmbench.load_run("run.zip").cells[0]["path"].startswith("run.zip/cells/")
    assert not [name for name in zipfile.ZipFile("run.zip").namelist() if "safetensors" in name or "prompt" in name]


def test_a_bundle_replays_on_its_own_rows_and_is_carried_on(packed, cli, server):
    bought = len(server.requests)
    assert cli("cache", "import", "run.zip", "--cache-dir", "new").code == 0
    assert cli(*packed, "--replay", "--rows-from", "run.zip", "--cache-dir", "new", "--out", "again").code == 0
    Path("kept").mkdir()
    shutil.copy("run.zip", "kept/run.zip")
    assert len(cbmbench.load_run("kept").cells) == 2
    assert "2 of 3 cells are up to date" in cli(*packed, "-m", "majority", "--out", "kept").err
    assert cli("cost", "kept", "--format", "json").json()["totals"]["methods"]["paid_usd"] > 0
    assert (cli("pack", "kept").code, len(cbmbench.load_run("kept/run.zip").cells), len(server.requests)) == (
        0,
        3,
        bought,
    )


def test_equal_runs_give_equal_bundles(packed, cli):
    assert cli("pack", "run.zip", "--out", "again.zip").code == 0
    assert Path("again.zip").read_bytes() == Path("run.zip").read_bytes()


def test_a_strangers_bundle_writes_no_other_file_and_a_broken_one_is_refused(packed, cli, tmp_path):
    with zipfile.ZipFile("run.zip", "a") as archive:
        for name in ("sources.json", "cells/a/model/model.json", "cells/../../escaped/result.json", "cells/a/b.py"):
            archive.writestr(name, "{}")
    Path("kept").mkdir()
    shutil.copy("run.zip", "kept/run.zip")
    assert cli(*packed, "--out", "kept").code == 0
    assert not Path("kept/cells/a").exists() and not list(tmp_path.rglob("escaped"))
    Path("run.zip").write_bytes(Path("run.zip").read_bytes()[:-200])
    assert "is no whole bundle" in cli("table", "run.zip").err
