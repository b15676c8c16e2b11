"""What users' programs and caches depend on. After an intended change, rerun with UPDATE_SNAPSHOTS=1."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import typer

import cbmbench
from cbmbench import NAME_PATTERN, SENTENCE_PATTERN, Request
from cbmbench.cli.app import app
from conftest import ROOT, SMALL_ANNOTATOR, SMALL_LLM, write_csv
from scripted_server import LABELS


def assert_as_pinned(name, found):
    file = ROOT / "tests" / "snapshots" / name
    text = found if isinstance(found, str) else json.dumps(found, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    text = re.sub(r"(\.\d{9})\d+", r"\1", text)  # later digits differ between processors
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(text)
    assert text == file.read_text()


def test_help():
    """Each command's sentence, arguments and options. The options' order is no part of it."""

    def lines(command, path):
        context = typer.Context(command)
        yield f"\n{path}: {command.help}"
        records = (record for param in command.params if (record := param.get_help_record(context)))
        yield from sorted(f"  {flags}  {text}".rstrip() for flags, text in records)
        for name, inner in getattr(command, "commands", {}).items():
            yield from lines(inner, f"{path} {name}")

    assert_as_pinned("help.txt", "\n".join(lines(typer.main.get_command(app), "cbmbench")) + "\n")


def test_cell_ids():
    rows = list(LABELS.items())
    write_csv("rows.csv", rows[:60], "body,team"), write_csv("test.csv", rows[60:], "body,team")
    columns = {"datasets": "rows.csv", "text_column": "body", "label_column": "team"}
    cbmbench.write_library(
        "list.json", [cbmbench.Concept(name=c, description=c, label=c) for c in set(LABELS.values())]
    )
    listed = {"method": "anchorcbm", "params": {"epochs": 1}}
    cases = {
        "plain": {},
        "rows": {"shots": "1,all", "seeds": [3], "test_size": 9, "eval_split": "dev"},
        "models": {
            "llm": "openai:a",
            "annotator": "local:b",
            "embedder": "c/d",
            "reasoning_effort": "low",
            "replay": True,
        },
        "no part of an id": {"judge": "local:e", "precision": "fp32", "concurrency": 2, "max_calls": 5},
        "columns": columns,
        "test file": columns | {"test_file": "test.csv"},
        "no header": {"datasets": write_csv("bare.csv", rows[1:], "Hello.,billing"), "no_header": True},
        "variants": {
            "methods": [listed],
            "concepts": "list.json",
            "unlabelled": 5,
            "controls": True,
            "concept_sample": 0,
        }
        | {"embedder": "all-MiniLM-L6-v2", "shots": 2, "test_size": 3, "annotator": SMALL_ANNOTATOR},
    }
    ids = {
        name: [
            Path(cell["path"]).name for cell in cbmbench.run(**{"methods": "majority", "datasets": "demo"} | case).cells
        ]
        for name, case in cases.items()
    }
    assert_as_pinned("cell_ids.json", ids)


def test_cache_keys(make_context):
    schema = {
        "type": "object",
        "properties": {n: {"type": "string", "pattern": p} for n, p in (("a", NAME_PATTERN), ("b", SENTENCE_PATTERN))},
    }
    requests = {
        "plain": Request("Hello."),
        "all": Request("Hello.", "Be brief.", [("Hi.", "Hi.")], None, ["a", "b"], 0.7, 9, 2),
        "schema": Request("Hello.", schema=schema),
    }
    keys = {}
    for model, options in {
        "openai:gpt-6-luna": {"reasoning_effort": "low"},
        "deepseek:deepseek-flash": {},
        SMALL_LLM: {},
    }.items():
        context = make_context(seed=1, llm=model, annotator=SMALL_ANNOTATOR, **options)
        for role in ("llm", "annotator"):  # a revision is the hub's to change
            identity = context.models.identity(role)
            object.__setattr__(identity, "revision", identity.revision and "pinned")
        keys[model] = {name: context.llm._key(request) for name, request in requests.items()}
    keys["pair"] = list(context.annotator._pairs([(["A text."], ["A concept."])]))
    assert_as_pinned("cache_keys.json", keys)


TABLES = [
    *(f"table seeds-run --format {format}" for format in ("markdown", "latex", "csv")),
    *(
        f"table seeds-run --pivot --columns accuracy,truth,cost_usd --format {format}"
        for format in ("markdown", "latex", "csv")
    ),
    *(f"leaderboard seeds-run --format {format}" for format in ("markdown", "csv")),
    "table run model",
    "cost run",
    "concepts model",
    "explain run -m structcbm Parcel.",
]


@pytest.fixture
def stored():
    shutil.unpack_archive(ROOT / "tests" / "releases" / "0.2.0.zip", ".")


def test_tables(stored, cli):
    assert_as_pinned("tables.txt", "\n".join(f"$ {command}\n{cli(*command.split()).out}" for command in TABLES))


def test_json_keys(stored, cli):
    assert_as_pinned("cell.json", cli("table", "model", "--format", "json").json())
