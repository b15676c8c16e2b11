"""The hosted client's request rate and cached speed, against a scripted server on loopback."""

import json
import multiprocessing
import sys
import tempfile
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import diskcache

from benchmarks.common import Figure, timed
from cbmbench import Request
from cbmbench.accounting.usage import Tracker
from cbmbench.cache.store import Store
from cbmbench.files import digest
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.roles import Models
from cbmbench.workspace.settings import Settings

IN_FLIGHT = 32
LATENCY = 0.2
REQUESTS = 1920
REPEATS = 9


def serve(pipe: Connection) -> None:
    """The tests' server, in its own process so that it does not share the client's interpreter lock."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from scripted_server import ScriptedServer

    server = ScriptedServer()
    server.latency = LATENCY
    pipe.send(server.url)
    threading.Event().wait()  # a daemon, so it ends with the benchmark


def measure(_data_dir: Path) -> Iterator[Figure]:
    pipe, far_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(far_end,), daemon=True).start()
    settings = Settings(llm="compatible:any", base_url=pipe.recv(), price=["1,2"], concurrency=IN_FLIGHT)
    requests = [Request(f"Text {number}: " + "a few words of news, " * 20) for number in range(REQUESTS)]

    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch, "cache"), Path(scratch, "run"), 100) as store:
        models = Models(settings, store.answers)

        def ask(asked: list[Request] = requests) -> None:
            tracker = Tracker()
            with tracker.phase("predict"):
                CellContext(0, models, store, tracker).llm.ask(asked, "classify")

        ask([Request("Imports the client.")])
        rate, ideal = REQUESTS / timed(ask)[1], IN_FLIGHT / LATENCY
        source = f"{rate:.0f} of {ideal:.0f} a second, {IN_FLIGHT} in flight, {LATENCY * 1000:.0f} ms latency"
        yield Figure("Hosted requests, share of the ideal rate", rate / ideal, source, at_least=0.85)

        with diskcache.Cache(str(Path(scratch, "bare"))) as bare:
            keys = [digest(number) for number in range(REQUESTS)]
            for key in keys:
                bare[key] = json.dumps({"text": "Fine.", "status": "ok", "tokens": [100, 2]})
            timings = [(timed(ask)[1], timed(lambda: [bare.get(key) for key in keys])[1]) for _ in range(REPEATS)]
        ours, theirs = (median(runs) / REQUESTS * 1e6 for runs in zip(*timings, strict=True))
        source = f"{ours:.1f} against {theirs:.1f} µs"
        yield Figure("A cached call, times a bare diskcache read", ours / theirs, source, at_most=3)
