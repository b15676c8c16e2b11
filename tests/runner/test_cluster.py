import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import huggingface_hub.constants
import pytest
import transformers
from distributed import Client

import cbmbench
from cbmbench.accounting.ledger import Ledger
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.runner.cluster import dispatch
from conftest import SMALL_ANNOTATOR, flags, predictions_of, tickets

pytestmark = pytest.mark.slow


class Cluster:
    """A real scheduler and workers on loopback, each in a folder of its own and without any key."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        with Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            self.address = client.scheduler.address

    def fill_up(self):
        while sum(worker.poll() is None for worker in self.workers) < 2:
            self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny"))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)

    def _start(self, command, *options):
        home = self.folder / f"{command}-{len(self.workers)}"
        home.mkdir()
        environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
        environment |= {
            "CBMBENCH_CACHE_DIR": str(home / "cache"),
            "DASK_TEMPORARY_DIRECTORY": str(home / "scratch"),
            "OMP_NUM_THREADS": "1",
        }
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        arguments = [sys.executable, "-m", "dask", command, *options, *loopback]
        with (home / "log").open("w") as log:
            return subprocess.Popen(arguments, cwd=home, env=environment, stdout=log, stderr=log)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in [*cluster.workers, cluster.scheduler]:
        process.kill()
        process.wait()


@pytest.fixture
def cluster(started):
    started.fill_up()
    return started


def outcome(run):
    figures = ("variant", "seed", "status", "calls", "judgements", "cost_usd", "concept_f1")
    return [([cell[name] for name in figures], predictions_of(cell)) for cell in run.cells]


def test_workers_give_the_serial_results_and_keep_no_answer_or_key(cluster, hosted, server, monkeypatch):
    monkeypatch.setenv("CBMBENCH_API_KEY", "only-here")
    concepts = [cbmbench.Concept(name=name, description=f"It is about {name}.") for name in ("fees", "parcels")]
    cbmbench.write_library("mine.json", concepts)
    methods = ["llm-icl", "probe", {"method": "tbm", "params": {"library": "mine.json"}}]
    options = hosted | {"methods": methods, "datasets": tickets(6), "shots": 2, "annotator": SMALL_ANNOTATOR}
    remote = cbmbench.run(**options, scheduler=cluster.address, out="remote")
    assert {headers["Authorization"] for headers in server.headers_seen} == {"Bearer only-here"}
    sent = len(server.requests)
    assert sum(booking.calls for booking in Ledger(Path("remote")).entries()) == sent
    assert outcome(cbmbench.run(**options, out="again")) == outcome(remote)
    assert (len(server.requests), Ledger(Path("again")).entries()) == (sent, [])

    assert outcome(cbmbench.run(**options, out="serial", cache_dir="cold")) == outcome(remote)
    assert {cell["status"] for cell in remote.cells} == {"ok"}
    assert cbmbench.load_model("remote", "probe").predict(["Fees."]).labels[0] in ("billing", "delivery", "account")
    assert not list(cluster.folder.glob("*/cache/**/*.db")), "that folder may be shared between nodes"
    assert len(list(cluster.folder.glob("*/scratch/**/vectors/cache.db"))) == 2
    on_workers = b"".join(file.read_bytes() for file in cluster.folder.rglob("*") if file.is_file())
    assert b"only-here" not in on_workers
    assert b"scripted-2026" not in on_workers


def test_one_budget_and_one_concurrency_hold_over_all_workers(cluster, hosted, server, cli):
    server.latency, server.gather = 0.05, 3
    command = ["run", "-m", "llm-icl", "-d", tickets(40), "--shots", "1", "--seeds", "0,1,2", "--out", "run"]
    command += [*flags(hosted), "--scheduler", cluster.address, "--concurrency", "3"]
    assert cli(*command, "--budget", "0.005").code == 3
    assert 0.003 < server.billed() <= 0.005
    assert cli(*command, "--budget", "1").code == 0
    assert len(server.prompts) == len({json.dumps(body["messages"]) for body in server.requests}) == 120
    assert server.most_in_flight == 3


def test_killed_workers_lose_no_answer_and_no_cell(cluster, hosted, server):
    server.latency = 0.1

    def kill_mid_cell():
        while len(server.requests) < 10:
            time.sleep(0.01)
        with Client(cluster.address, set_as_default=False) as client:
            busy = next(address for address, keys in client.processing().items() if keys)
            pid = client.run(os.getpid, workers=[busy])[busy]
        next(worker for worker in cluster.workers if worker.pid == pid).kill()
        killed_at.append(len(server.requests))

    killed_at = []
    threading.Thread(target=kill_mid_cell, daemon=True).start()
    options = hosted | {"methods": "llm-direct", "datasets": tickets(60), "concurrency": 1}
    (cell,) = cbmbench.run(**options, scheduler=cluster.address).cells
    assert killed_at[0] < 60
    assert (cell["status"], cell["accuracy"], cell["calls"], len(server.requests)) == ("ok", 1, 60, 60)


def test_local_jobs_give_the_serial_results(hosted):
    options = hosted | {"methods": ["llm-direct", "llm-icl"], "datasets": tickets(9), "shots": 2}
    assert outcome(cbmbench.run(**options, jobs=2, out="jobs")) == outcome(cbmbench.run(**options, cache_dir="cold"))


def test_workers_load_the_revision_of_the_starting_process(hosted, tiny_bert, tmp_path, monkeypatch):
    name, ours, newer = "made-up/bert", "a" * 40, "b" * 40
    repository = tmp_path / "hub" / "models--made-up--bert"
    labels = {0: "contradiction", 1: "entailment", 2: "neutral"}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=labels)
    model.save_pretrained(repository / "snapshots" / ours)
    transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(repository / "snapshots" / ours)
    model.config.save_pretrained(repository / "snapshots" / newer)  # no weights, so that loading it fails
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setenv("HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (repository / ".no_exist" / ours).mkdir(parents=True)
    (repository / ".no_exist" / ours / "modules.json").touch()  # as a download notes a file that the hub lacks
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(ours)
    find_checkpoint(name)
    (repository / "refs" / "main").write_text(newer)

    cbmbench.write_library("mine.json", [cbmbench.Concept(name="fees", description="It is about fees.")])
    methods = [
        "probe",
        {"method": "finetune", "params": {"backbone": name, "min_steps": 1}},
        {"method": "tbm", "params": {"library": "mine.json"}},
    ]
    options = hosted | {"embedder": name, "annotator": f"local:{name}", "precision": "fp32"}
    run = cbmbench.run(**options, methods=methods, datasets=tickets(3), shots=2, jobs=2)
    assert [(cell["status"], cell["reason"]) for cell in run.cells] == [("ok", None)] * 3


def test_local_workers_share_out_the_cores(monkeypatch):
    monkeypatch.setattr(dispatch, "CPU_COUNT", 7)
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    with dispatch._local_cluster(2) as local, Client(local, set_as_default=False) as client:
        assert list(client.run(os.getenv, "OMP_NUM_THREADS").values()) == ["3", "3"]
    assert os.environ["OMP_NUM_THREADS"] == "64"


def test_an_absent_scheduler_gets_a_message(hosted, cli, monkeypatch):
    monkeypatch.setattr(dispatch, "CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        result = cli("run", "-m", "llm-direct", "-d", "demo", *flags(hosted), "--scheduler", address)
    assert result.code == 2
    assert "No Dask scheduler answers" in result.err
