import json
import shutil
from pathlib import Path

import pytest

import cbmbench
from cbmbench.results.regression import compare_runs, parse_tolerances
from cbmbench.results.schema import Result
from cbmbench.workspace.experiment import make_settings
from cbmbench_methods.structcbm import prediction
from conftest import ROOT, predictions_of, tickets
from quick_methods import BUILT_IN

REVERSED_NAMES = (
    "self.concepts = [a.model_copy(update={'name': b.name}) for a, b in zip(self.concepts, self.concepts[::-1])]"
)


@pytest.fixture
def options(hosted):
    return hosted | {"methods": ["llm-direct", "llm-icl"], "datasets": tickets(100), "shots": 1}


@pytest.fixture
def reference(options):
    return cbmbench.run(**options, out="reference")


def test_a_replay_passes(cli, options, reference, server):
    assert (
        cli("cache", "export", "reference").code == cli("cache", "import", "reference", "--cache-dir", "ci").code == 0
    )
    server.shutdown()
    cbmbench.run(**options, out="run", cache_dir="ci", replay=True)
    result = cli("check", "run", "--against", "reference")
    assert (result.code, result.out) == (0, "2 of 2 cells match the reference.\n")


def test_one_point_of_accuracy_fails_and_the_changed_setting_is_named(cli, options, reference, server):
    answer = server.answer
    server.answer = lambda prompt: "I do not know." if "Ticket 12 " in prompt else answer(prompt)
    cbmbench.run(**options | {"llm": "compatible:other"}, out="run")
    result = cli("check", "run", "--against", "reference")
    assert result.code == 1
    for part in ("llm-icl on tickets, seed 0:", "accuracy: 1.0 -> 0.99", "1 of 100 changed, at index 0", "0 of 2"):
        assert part in result.out
    assert "setting llm: compatible:scripted -> compatible:other" in result.out

    wider = [f"--tolerance={name}" for name in ("accuracy=0.01", "macro_f1=0.01", "predictions=0.01", "unparsed=1")]
    assert cli("check", "run", "--against", "reference", *wider).code == 0


def test_changed_predictions_fail_at_equal_accuracy(cli, reference):
    shutil.copytree("reference", "run")
    rows = predictions_of(reference.cells[0])
    for name, wrong in (("reference", 0), ("run", 1)):
        lines = [json.dumps(row | ({"predicted": None} if at == wrong else {})) + "\n" for at, row in enumerate(rows)]
        Path(name, "cells", Path(reference.cells[0]["path"]).name, "predictions.jsonl").write_text("".join(lines))
    result = cli("check", "run", "--against", "reference")
    assert result.code == 1
    assert "2 of 100 changed" in result.out
    assert "accuracy" not in result.out


def test_one_more_call_fails(cli, reference):
    shutil.copytree("reference", "run")
    folder = next(Path("run/cells").iterdir())
    result = Result.read(folder)
    result.usage[0].calls += 1
    result.write(folder)
    result = cli("check", "run", "--against", "reference")
    assert result.code == 1
    assert "calls: 100 -> 101" in result.out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": "llm-direct"}, "llm-icl on tickets, seed 0:\n  missing from the run"),
        ({"test_size": 50}, "other rows were scored"),
        ({"replay": True, "shots": 2}, "llm-icl on tickets, seed 0:\n  failed: "),
    ],
)
def test_a_cell_that_is_missing_failed_or_on_other_rows_fails(change, message, cli, options, reference):
    cbmbench.run(**options | change, out="run")
    result = cli("check", "run", "--against", "reference")
    assert result.code == 1
    assert message in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reference"], "its own reference"),
        (["nowhere"], "holds no results"),
        (["nowhere", "--tolerance", "acuracy=0.1"], "Did you mean 'accuracy'"),
        (["nowhere", "--tolerance", "accuracy=nan"], "FIGURE=NUMBER"),
        (["nowhere", "--tolerance", "accuracy"], "FIGURE=NUMBER"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(arguments, message, cli):
    shutil.copytree(ROOT / "results/regression/real", "reference")
    result = cli("check", *arguments, "--against", "reference")
    assert result.code == 2
    assert message in result.err


def test_the_demo_shard_has_every_method():
    cells = cbmbench.load_run(ROOT / "results/regression/demo").cells
    assert {cell["method"] for cell in cells if cell["status"] == "ok"} == set(BUILT_IN)


def test_the_demo_shard_notices_a_flipped_sign_in_structcbms_third_equation(cli, monkeypatch):
    shard = ROOT / "results/regression/demo"
    assert cli("cache", "import", shard).code == 0
    entries = [entry for entry in make_settings(shard.with_suffix(".yaml"), {}).methods if "library" in entry.params]

    def complaints(out):
        (cell,) = cbmbench.run(shard.with_suffix(".yaml"), methods=entries, replay=True, out=out).cells
        return [
            comparison
            for comparison in compare_runs(Path(out), shard, parse_tolerances([]))
            if comparison.moved and cell["variant"] in str(comparison)
        ]

    assert complaints("right") == []
    right = prediction.net_discrimination
    monkeypatch.setattr(prediction, "net_discrimination", lambda *arguments: -right(*arguments))
    (complaint,) = complaints("flipped")
    assert "accuracy" in str(complaint)


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        (REVERSED_NAMES, "concepts: another stands in the place of"),
        ("self.shift = 1; self.head.bias[:] -= self.head.weights.sum(axis=0)", "activations: "),
    ],
)
def test_a_slip_in_the_concepts_fails_although_no_prediction_changes(slip, complaint, cli, hosted):
    source = (ROOT / "examples/asked-concepts/cbmbench_asked_concepts.py").read_text()
    for name, line in (("right", "pass"), ("slipped", slip)):
        Path(f"{name}.py").write_text(f"""{source}
class Mine(AskedConcepts):
    shift = 0

    def fit(self, task, context):
        super().fit(task, context)
        {line}

    def activations(self, texts, context):
        return super().activations(texts, context) + self.shift
""")
        cbmbench.run(methods=f"{name}.py:Mine", datasets="demo", shots=3, test_size=12, out=name, **hosted)
    result = cli("check", "slipped", "--against", "right")
    assert result.code == 1 and complaint in result.out and "predictions:" not in result.out
