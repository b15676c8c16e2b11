"""Small data sets under the papers' names, and `reproduce` on them with the scripted server."""

import json
from pathlib import Path

import pytest

from cbmbench.data.dataset import find_config
from scripted_server import DEMO

SMOKE_MODELS = ("local:HuggingFaceTB/SmolLM2-135M-Instruct", "local:google/flan-t5-small")


@pytest.fixture
def data():
    """The demo's texts under the class names of SST-2 and AG News."""
    for name in ("sst2", "agnews"):
        names = dict(zip(("billing", "delivery", "account"), find_config(name).labels, strict=False))
        Path("data", name).mkdir(parents=True)
        for split in ("train.jsonl", "test.jsonl"):
            rows = [row for row in map(json.loads, (DEMO / split).read_text().splitlines()) if row["label"] in names]
            lines = [json.dumps(row | {"label": names[row["label"]]}) + "\n" for row in rows]
            Path("data", name, split).write_text("".join(lines))
    return "data"


@pytest.fixture
def smoke(cli, server, data):
    def call(*arguments):
        swaps = [f"--replace={model}=compatible:scripted" for model in SMOKE_MODELS]
        where = ["--base-url", server.url, "--price", "compatible:scripted=1,2", "--data-dir", data, "--out", "run"]
        return cli("reproduce", *arguments, "--scale", "smoke", *swaps, *where)

    return call
