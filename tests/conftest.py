import csv
import json
import logging
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from filelock import FileLock

import cbmbench
from cbmbench.accounting.ledger import Ledger
from cbmbench.cli.app import main
from cbmbench.data.dataset import find_config
from cbmbench.data.loading import load_dataset
from cbmbench.data.sampling import draw_sample
from cbmbench.files import plain_or_gzipped, read_text
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.hosted import backend
from cbmbench.results.bundles import unpacked
from cbmbench.workspace.experiment import make_settings
from cbmbench.workspace.workspace import Workspace
from paper_fixtures import data, smoke  # noqa: F401
from quick_methods import BUILT_IN, quick_params
from scripted_server import TOPICS, ScriptedServer

# On the few topics of a test, compiling UMAP takes far longer than interpreting it.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")

ROOT = Path(__file__).parent.parent
SMALL_LLM = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_ANNOTATOR = "local:google/flan-t5-small"
SMALL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


TRANSCRIPT = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failed test shows the commands that it ran, with all that they printed."""
    report = yield
    if report.failed and item.stash.get(TRANSCRIPT, None):
        report.sections.append(("Commands", "\n\n".join(item.stash[TRANSCRIPT])))
    return report


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache or keys, or waits out a real back-off."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CBMBENCH_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "DEEPSEEK_API_KEY", "DASHSCOPE_API_KEY", "CBMBENCH_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(backend, "FIRST_PAUSE_SECONDS", 0.001)
    yield
    log = logging.getLogger("cbmbench")
    log.handlers, log.propagate = [], True


@pytest.fixture
def few_steps(monkeypatch):
    """For tests that do not depend on how well a bottleneck's heads, or an embedder, are trained."""
    monkeypatch.setattr("cbmbench_methods.toolkit.tuned_embedder.FEWEST_STEPS", 6)
    monkeypatch.setattr("cbmbench_methods.toolkit.backbones.heads.MIN_STEPS", 20)


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running
        running.shutdown()


@pytest.fixture
def hosted(server):
    """Options for `cbmbench.run` with the scripted server in every LLM role."""
    return hosted_options(server)


def hosted_options(server):
    model = "compatible:scripted"
    return {"llm": model, "judge": model, "base_url": server.url, "price": "1,2", "embedder": SMALL_EMBEDDER}


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", str(value))]


@pytest.fixture
def cli(monkeypatch, capsys, request):
    transcript = request.node.stash.setdefault(TRANSCRIPT, [])

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["cbmbench", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        transcript.append(f"$ {' '.join(sys.argv)}\n{out}{err}[exit code {stop.value.code}]")
        return SimpleNamespace(code=stop.value.code, out=out, err=err, json=lambda: json.loads(out))

    return call


@pytest.fixture
def make_context(tmp_path):
    """A context with an open phase; its `receipt` shows what it was charged."""
    with ExitStack() as stack:

        def make(seed=0, **options):
            settings = make_settings(None, {"embedder": SMALL_EMBEDDER, "precision": "fp32"} | options)
            workspace = stack.enter_context(Workspace(settings, tmp_path / "run"))
            context = workspace.context(seed)
            stack.enter_context(context.tracker.phase("fit"))
            context.usage = context.tracker.phases["fit"]
            return context

        yield make


@pytest.fixture
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real rows in ../shared/data")
    return folder


def write_dataset(train, test, name="made-up", **config):
    """Rows are (text, label). Returns the path of the config."""
    for split, rows in (("train", train), ("test", test)):
        lines = [json.dumps({"text": text, "label": label}) + "\n" for text, label in rows]
        Path(f"{name}-{split}.jsonl").write_text("".join(lines))
    files = {split: f"{name}-{split}.jsonl" for split in ("train", "test")}
    Path(f"{name}.yaml").write_text(yaml.safe_dump({"description": "Made-up texts.", "files": files, **config}))
    return f"{name}.yaml"


def write_csv(name, rows, header="text,label"):
    with Path(name).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header.split(","), *rows])
    return name


def demo_task(shots):
    return draw_sample(load_dataset(find_config("demo"), None), shots, 0, "test", None).task


def tickets(count):
    """A data set with `count` test rows that the scripted server can classify."""
    rows = [
        (f"Ticket {number} is about {TOPICS[label][number % 6]}.", label)
        for number in range(count + 12)
        for label in [list(TOPICS)[number % 3]]
    ]
    return write_dataset(rows[:12], rows[12:], "tickets")


def direct(count, hosted, *options):
    return ["run", "-m", "llm-direct", "-d", tickets(count), *flags(hosted), *options]


def paid(folder):
    return sum(entry.usd for entry in Ledger(Path(folder)).entries())


def predictions_of(cell):
    run, folder = Path(cell["path"]).parents[1], Path(cell["path"]).name
    return [json.loads(line) for line in text_of(unpacked(run) / "cells" / folder / "predictions.jsonl").splitlines()]


def text_of(file):
    return read_text(plain_or_gzipped(file))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """MiniLM's first layer: a real, pretrained BERT that trains in seconds."""
    from transformers import AutoModel, AutoTokenizer

    folder = tmp_path_factory.mktemp("tiny-bert")
    # Loading by name alone could move the downloaded revision under the other tests.
    checkpoint = find_checkpoint(SMALL_EMBEDDER)
    checkpoint.load(AutoModel, num_hidden_layers=1).save_pretrained(folder)
    checkpoint.load(AutoTokenizer).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def fitted_run(tmp_path_factory, tiny_bert):
    """Every built-in method, fitted once on the demo data. Tests must not change it."""
    # The processes of one session share it.
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "fitted"
    entries = [{"method": name, "label": name, "params": quick_params(name, tiny_bert)} for name in BUILT_IN]
    with FileLock(folder.with_suffix(".lock")), ScriptedServer() as server:
        options = hosted_options(server) | {"out": folder / "run", "cache_dir": folder / "cache"}
        if not folder.exists():
            cbmbench.run(methods=entries, datasets="demo", shots=4, test_size=12, **options)
        server.shutdown()
    run = cbmbench.load_run(folder / "run")
    assert [cell["reason"] for cell in run.cells] == [None] * len(BUILT_IN)
    return run


def scored_texts(cell):
    rows = load_dataset(find_config(cell["dataset"]), None).test
    return [rows[line["index"]].text for line in predictions_of(cell)]
