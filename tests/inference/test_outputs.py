"""No command destroys a person's work, or leaves their rows lying about."""

import json
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import openpyxl
import pytest

from cbmbench import outputs
from cbmbench.data import corrections
from cbmbench.inference import predict as labelling
from conftest import flags, write_csv
from scripted_server import LABELS

ROWS = list(LABELS.items())
COMMAND = [sys.executable, "-m", "cbmbench"]


@pytest.fixture
def predict(cli, fitted_run):
    write_csv("new.csv", ROWS[:4])
    return lambda *more: cli("predict", fitted_run.path, "new.csv", "-m", "majority", *more)


def test_labels_replace_our_own_file_until_someone_changes_it(predict):
    assert [predict("--out", "labelled.xlsx").code for _ in range(2)] == [0, 0]
    book = openpyxl.load_workbook("labelled.xlsx")
    book.active["Z1"] = "reviewed by"
    book.save("labelled.xlsx")
    refused = predict("--out", "labelled.xlsx")
    assert refused.code == 2 and "--overwrite" in refused.err
    assert openpyxl.load_workbook("labelled.xlsx").active["Z1"].value == "reviewed by"
    assert predict("--out", "labelled.xlsx", "--overwrite").code == 0
    assert openpyxl.load_workbook("labelled.xlsx").active["Z1"].value is None
    assert predict("--out", "new.csv", "--overwrite").code == 2


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("mine.csv", ["predict", "RUN", "new.csv", "-m", "majority", "--out", "mine.csv"]),
        ("mine.json", ["concepts", "RUN", "-m", "anchorcbm", "--out", "mine.json"]),
        ("mine.svg", ["plot", "RUN", "-x", "cost", "--out", "mine.svg"]),
        ("mine.html", ["report", "majority", "--out", "mine.html"]),
        ("demo/test.jsonl", ["data", "export", "demo", "."]),
    ],
)
def test_an_unrelated_file_needs_overwrite(file, command, cli, fitted_run):
    write_csv("new.csv", ROWS[:4])
    assert cli("run", "-m", "majority", "-d", "demo", "--out", "majority").code == 0
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("a year's work")
    command = [fitted_run.path if part == "RUN" else part for part in command]
    assert (cli(*command).code, Path(file).read_text()) == (2, "a year's work")
    assert (cli(*command, "--overwrite").code, cli(*command).code) == (0, 0)


def test_a_locked_file_is_found_before_anything_is_bought(cli, hosted, server, monkeypatch):
    assert cli("run", "-m", "llm-direct", "-d", "demo", "--test-size", 3, "--out", "run", *flags(hosted)).code == 0
    Path("open.xlsx").write_text("in Excel")
    opened, bought = Path.open, len(server.requests)

    def open_as_on_windows(path, mode="r", *more, **options):
        if path.name == "open.xlsx" and mode != "rb":
            raise PermissionError(13, "Permission denied")
        return opened(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", open_as_on_windows)
    done = cli(
        "predict", "run", write_csv("new.csv", ROWS), "--out", "open.xlsx", "--overwrite", "--base-url", server.url
    )
    assert (done.code, len(server.requests)) == (2, bought) and "open in another program" in done.err


def test_a_file_that_changes_during_the_work_is_kept():
    output = outputs.OutputFile(Path("labels.csv"))
    with output.writing() as stream:
        stream.write(b"ours")
        Path("labels.csv").write_text("theirs")
    assert (Path("labels.csv").read_text(), Path("labels.new.csv").read_text()) == ("theirs", "ours")


def test_a_cell_is_measured_as_excel_counts(predict):
    write_csv("new.csv", [("😀" * 20_000, "")])
    assert "a workbook would cut" in predict("--out", "labelled.xlsx").err


def test_a_model_of_other_columns_or_with_an_edited_library_needs_overwrite(cli, hosted, few_steps):
    write_csv("rows.csv", [(text, label, len(text) % 2) for text, label in ROWS], "text,label,urgent")
    fit = ["fit", "rows.csv", "--out", "model", "--folds", 1, "--set", "anchorcbm.epochs=1", *flags(hosted)]
    assert cli(*fit).code == 0
    assert "a model of the columns text, label" in cli(*fit, "--label-column", "urgent").err
    library = Path("model/cells/fit/model/library.json")
    library.write_text(edited := library.read_text().replace("The text", "The ticket"))
    assert (cli(*fit).code, library.read_text()) == (2, edited)
    assert cli(*fit, "--label-column", "urgent", "--overwrite").code == 0
    assert json.loads(Path("model/cells/fit/result.json").read_text())["classes"] == ["0", "1"]


@pytest.mark.parametrize("out", ["labelled.xlsx", "labelled.csv"])
def test_a_killed_predict_leaves_no_rows_behind(out, fitted_run, tmp_path):
    write_csv("new.csv", [(f"Row {number}.", "") for number in range(60_000)])
    (scratch := tmp_path / "scratch").mkdir()
    command = [*COMMAND, "predict", fitted_run.path, "new.csv", "-m", "majority", "--out", scratch / out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        next(line for line in process.stderr if line.startswith(b"3,072 of"))
        process.kill()
    assert list(scratch.rglob("*")) == []


@pytest.mark.parametrize("out", ["labelled.xlsx", "labelled.csv"])
def test_a_disk_that_fills_gives_one_message(out, fitted_run):
    write_csv("new.csv", [(os.urandom(200).hex(), "") for _ in range(5000)])
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2); import cbmbench.__main__"
    command = [sys.executable, "-c", limited, "predict", fitted_run.path, "new.csv", "-m", "majority", "--out", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "disk" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert not Path(out).exists()


def test_running_out_of_memory_while_reading_gives_a_message(cli, predict, monkeypatch):
    def read_records(*_):
        raise MemoryError

    for module in (corrections, labelling):
        monkeypatch.setattr(module, "read_records", read_records)
    for done in (cli("fit", "new.csv", "-m", "probe", "--out", "model"), predict()):
        assert done.code == 2 and "memory" in done.err


def test_no_escape_in_a_label_reaches_a_terminal(cli):
    hostile = {"billing": "bill\x1b[2Jing", "delivery": "deli\x9b2Jvery", "account": "\x1b]0;acc\x07ount"}
    write_csv("rows.csv", [*((text, hostile[label]) for text, label in ROWS), ("Hello.", hostile["billing"].upper())])
    fitted = cli("fit", "rows.csv", "-m", "majority", "--out", "model")
    controller, terminal = pty.openpty()
    write_csv("new.csv", [("Hello\x1b[31m.", "")])
    for format in ("csv", "jsonl"):
        subprocess.run([*COMMAND, "predict", "model", "new.csv", "--format", format], stdout=terminal, check=True)
    time.sleep(0.1)
    shown = fitted.out + fitted.err + os.read(controller, 10_000).decode()
    assert shown.count("Hello") == 2 and not {"\x1b", "\x9b", "\x07"} & set(shown)
