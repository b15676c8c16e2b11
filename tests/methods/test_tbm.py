import json
from pathlib import Path

import numpy as np
import pytest

import cbmbench
from cbmbench.tables.costs import run_costs
from cbmbench_methods.tbm import selection
from scripted_server import sensible_answer

TARGETS = np.repeat([0, 1, 2], 12)


def test_gain_is_relative_to_the_accuracy_without_the_concept():
    marks_first = (TARGETS == 0).astype(float)[:, None]
    assert selection.relative_gain(np.empty((36, 0)), marks_first, TARGETS) == pytest.approx(1.0)
    assert selection.relative_gain(marks_first, marks_first, TARGETS) == 0


def test_hard_examples_start_even_and_then_come_from_the_confused_classes():
    random = np.random.default_rng(0)
    assert np.bincount(TARGETS[selection.hard_examples(np.empty((36, 0)), TARGETS, 9, random)]).tolist() == [3, 3, 3]
    assert set(TARGETS[selection.hard_examples((TARGETS == 0).astype(float)[:, None], TARGETS, 20, random)]) == {1, 2}


def test_it_learns_until_the_shots_are_right_and_pays_for_every_text(hosted):
    cell = cbmbench.run(methods="tbm", datasets="demo", shots=4, concept_sample=0, out="run", **hosted).cells[0]
    assert (cell["accuracy"], cell["n_concepts"]) == (1, 2)
    costs = run_costs(Path("run"), "llm-icl")
    assert {step["step"] for step in costs.steps if step["phase"] == "fit"} == {"generate", "repair", "trial"}
    assert [step["calls"] for step in costs.steps if step["phase"] == "predict"] == [60 * 2]
    assert costs.outlooks[0]["per_text_usd"] > 0


def test_useless_concepts_are_rejected_and_one_is_kept_with_a_warning(server, hosted):
    server.answer = lambda prompt: json.dumps({"T1": [1]}) if "T1" in prompt else sensible_answer(prompt)
    cell = cbmbench.run(methods="tbm", datasets="demo", shots=2, concept_sample=0, set="tbm.rounds=3", **hosted).cells[
        0
    ]
    assert (cell["n_concepts"], cell["notes"]["concepts tried"]) == (1, 3)
    assert "No concept raised" in cell["warnings"][0]
