import json
from pathlib import Path

import numpy as np
import pytest

import cbmbench
from cbmbench import Concept
from cbmbench.metrics.reasons import recovery, swapped
from cbmbench_methods.toolkit import LinearBottleneck, LinearHead
from conftest import flags
from scripted_server import TOPICS

WORDS = [word for words in TOPICS.values() for word in words[:2]]


class Words(LinearBottleneck):
    """Detects two words a class exactly, but calls the last one by a wrong name."""

    takes_concepts = True

    def fit(self, task, context):
        named = [Concept(name=word, description=f"The text uses the word {word}.") for word in [*WORDS[:-1], "zebra"]]
        self.concepts, self.classes = task.concepts or named, task.classes
        weights = np.array([[word in TOPICS[name] for name in task.classes] for word in WORDS], dtype=float)
        self.head, self.present, self.absent = LinearHead(weights, np.zeros(3)), np.ones(6), np.zeros(6)

    def activations(self, texts, context):
        return np.array([[word in text for word in WORDS] for text in texts], dtype=float)


@pytest.fixture
def tickets():
    """Three kinds of text a class, of which `Words` knows two."""
    for split, numbers in (("train", range(12)), ("test", range(12, 18))):
        rows = [
            {"text": f"Ticket {number}: {word}", "label": label, "kind": word.upper()}
            for label, words in TOPICS.items()
            for word in words[:3]
            for number in numbers
        ]
        Path(f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    config = "description: Tickets.\nfiles: {train: train.jsonl, test: test.jsonl}\nhidden_concepts: kind\npublic: true"
    Path("tickets.yaml").write_text(config)
    return "tickets.yaml"


def test_reasons_and_recovery_of_a_known_method(tickets, hosted, cli):
    run = cbmbench.run(methods=Words, datasets=tickets, out="run", **hosted)
    (cell,) = run.cells
    # The misnamed concept fails its check, so it is no reason.
    assert (cell["concepts_passed"], cell["concepts_failed"], cell["reason_precision"]) == (5, 1, 1)
    assert cell["true_reasons"] == cell["reason_share"] == pytest.approx(5 / 9)
    assert 0.35 < cell["reason_precision_swapped"] < 0.8
    assert (cell["concepts_recovered"], cell["concepts_to_recover"]) == (6, 9)
    header = run.table().splitlines()[0]
    assert header.index("Accuracy") < header.index("True reasons") < header.index("Recovered") < header.index("Macro")
    listed = {row["name"]: row for row in cli("concepts", "run", "--format", "json").json()}
    assert (listed["zebra"]["recovers"], listed["charges"]["recovers"]) == ("LOGINS", "CHARGES")
    assert "failed: seldom found" in cli("concepts", "run").out


def test_a_user_overrules_a_verdict_in_the_sheet(tickets, hosted, cli):
    cbmbench.run(methods=Words, datasets=tickets, out="run", **hosted)
    cli("concepts", "run", "--out", "concepts.csv")
    lines = Path("concepts.csv").read_text(encoding="utf-8-sig").splitlines()
    lines[6] = lines[6].replace("present,,", "present, Passed ,")
    Path("concepts.csv").write_text("\n".join(lines))
    (cell,) = cbmbench.run(methods=Words, datasets=tickets, concepts="concepts.csv", out="again", **hosted).cells
    assert (cell["concepts_failed"], cell["concepts_recovered"]) == (0, None)
    assert (cell["reason_share"], cell["reason_precision"]) == pytest.approx((6 / 9, 5 / 6))
    assert "passed: set in the concept sheet" in cli("concepts", "again").out

    Path("concepts.csv").write_text("\n".join(lines).replace("Passed", "maybe"))
    answer = cli("run", "-m", "tbm", "-d", tickets, "--concepts", "concepts.csv", *flags(hosted))
    assert answer.code == 2 and "row 7 has 'maybe' under 'your verdict'" in answer.err


def test_a_concept_recovers_only_one_of_peoples_and_rare_or_unknown_labels_do_not_count():
    rows = np.arange(40)
    hidden = np.stack([rows < 10, rows < 12, rows >= 30, rows == 20], axis=1).astype(float)
    hidden[20:30, 2] = np.nan
    detected = np.stack([rows < 10, rows >= 20, rows % 2 == 0], axis=1)
    matches = recovery(["a", "b", "c"], detected, list("wxyz"), hidden)
    assert [(m.hidden, m.concept, m.correlation) for m in matches] == [("w", "a", 1), ("x", None, None), ("y", "b", 1)]


def test_a_swapped_reason_is_another_texts_of_the_same_class():
    assert swapped({0: 5, 1: 6, 3: 7}, ["a", "a", "a", "b"], [0, 1, 3]) == {0: 6, 1: 5}
