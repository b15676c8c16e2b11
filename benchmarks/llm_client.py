"""The rate of hosted requests through `cbmbench run`, and the speed of cached ones, with a server on loopback."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import diskcache

from benchmarks.common import Figure, cold_context, timed
from cbmbench import Request
from cbmbench.files import digest, write_text
from cbmbench.formats import as_csv

IN_FLIGHT = 32
LATENCY = 0.2
REQUESTS = 4800
SLOW_EVERY, SLOW_FACTOR = 100, 10
REPEATS = 9


def serve(pipe: Connection, has_slow_replies: bool) -> None:
    """The tests' server, in its own process. On request, it says how long it was from the first request to the last."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from scripted_server import ScriptedServer

    server, times = ScriptedServer(), []

    def answer(prompt: str) -> str:
        times.append(time.monotonic())
        time.sleep(LATENCY * (SLOW_FACTOR if has_slow_replies and len(times) % SLOW_EVERY == 50 else 1))
        times_done.append(time.monotonic())
        return "news"

    server.answer, times_done = answer, []
    pipe.send(server.url)
    while pipe.recv():
        pipe.send(max(times_done) - times[0])


def started(has_slow_replies: bool) -> tuple[Connection, str]:
    pipe, far_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(far_end, has_slow_replies), daemon=True).start()
    return pipe, pipe.recv()


def share_of_ideal(has_slow_replies: bool) -> Figure:
    pipe, url = started(has_slow_replies)
    rows = [
        [f"Text {number}: " + "a few words, " * 20, ("news", "sport")[number % 2]] for number in range(REQUESTS + 2)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("train", rows[:2]), ("test", rows[2:])):
            write_text(Path(folder, f"{name}.csv"), as_csv(["text", "label"], part))
        write_text(
            Path(folder, "d.yaml"), "{description: Texts., public: true, files: {train: train.csv, test: test.csv}}"
        )
        command = f"run -m llm-direct -d d.yaml --shots 1 --llm compatible:any --base-url {url} --cache-dir cache"
        command += f" --price 1,2 --concurrency {IN_FLIGHT}"
        subprocess.run(
            [sys.executable, "-m", "cbmbench", *command.split()], cwd=folder, check=True, capture_output=True
        )
    pipe.send(True)
    mean_latency = LATENCY * (1 + has_slow_replies * (SLOW_FACTOR - 1) / SLOW_EVERY)
    rate, ideal = REQUESTS / pipe.recv(), IN_FLIGHT / mean_latency
    source = f"{rate:.0f} of {ideal:.0f} a second, {REQUESTS:,} requests, {IN_FLIGHT} in flight, {LATENCY:g} s each"
    if has_slow_replies:
        return Figure("… if one reply in a hundred takes ten times as long", rate / ideal, source, at_least=0.85)
    return Figure("Hosted requests through `run`, share of the ideal rate", rate / ideal, source, at_least=0.95)


def measure(_data_dir: Path) -> Iterator[Figure]:
    yield from map(share_of_ideal, (False, True))

    _pipe, url = started(has_slow_replies=False)
    requests = [Request(f"Text {number}: " + "a few words of news, " * 20) for number in range(REQUESTS // 5)]
    options = {"llm": "compatible:any", "base_url": url, "price": ["1,2"], "concurrency": IN_FLIGHT}
    with cold_context(**options) as context, tempfile.TemporaryDirectory() as folder, diskcache.Cache(folder) as bare:

        def ask() -> None:
            with context.tracker.phase("predict"):
                context.llm.ask(requests, "classify")

        ask()
        keys = [digest(number) for number in range(len(requests))]
        for key in keys:
            bare[key] = json.dumps({"text": "Fine.", "status": "ok", "tokens": [100, 2]})
        timings = [(timed(ask)[1], timed(lambda: [bare.get(key) for key in keys])[1]) for _ in range(REPEATS)]
    ours, theirs = (median(runs) / len(requests) * 1e6 for runs in zip(*timings, strict=True))
    yield Figure(
        "A cached call, times a bare diskcache read", ours / theirs, f"{ours:.1f} against {theirs:.1f} µs", at_most=3
    )
