"""The hosted client's request rate and cached speed, each beside its peer: python benchmarks/llm_client.py"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import diskcache

from cbmbench import Context, Request
from cbmbench.runs.meter import Meter
from cbmbench.runs.models import Models
from cbmbench.runs.settings import Settings
from cbmbench.storage import digest
from cbmbench.store.store import Store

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
    pipe.recv()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    pipe, far_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(far_end,), daemon=True).start()
    settings = Settings(llm="compatible:any", base_url=pipe.recv(), price=["1,2"], concurrency=IN_FLIGHT)
    requests = [Request(f"Text {number}: " + "a few words of news, " * 20) for number in range(REQUESTS)]

    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch, "cache"), Path(scratch, "run"), 100) as store:
        models = Models(settings, store.answers)

        def ask(asked: list[Request] = requests) -> None:
            meter = Meter()
            with meter.phase("predict"):
                Context(0, models, store, meter).llm.ask(asked, "classify")

        ask([Request("Imports the client.")])
        rate, ideal = REQUESTS / seconds(ask), IN_FLIGHT / LATENCY
        print(f"Requests a second: {rate:.0f} of an ideal {ideal:.0f}, {rate / ideal:.0%} (target: at least 85%)")

        with diskcache.Cache(str(Path(scratch, "bare"))) as bare:
            keys = [digest(number) for number in range(REQUESTS)]
            for key in keys:
                bare[key] = json.dumps({"text": "Fine.", "status": "ok", "tokens": [100, 2]})
            timings = [(seconds(ask), seconds(lambda: [bare.get(key) for key in keys])) for _ in range(REPEATS)]
        ours, theirs = (median(own) / REQUESTS * 1e6 for own in zip(*timings, strict=True))
        print(f"A cached call: {ours:.1f} µs, a bare read {theirs:.1f} µs, {ours / theirs:.1f} times (target: 3)")


if __name__ == "__main__":
    main()
