import pytest

import cbmbench
from cbmbench.models.tokens import most_tokens
from cbmbench_methods.llm_classifier.labels import read_label
from conftest import flags, write_dataset
from scripted_server import asked_text

NEWS = ["World", "Sports", "Business", "Sci/Tech"]
RELEVANCE = ["relevant", "not relevant"]


@pytest.mark.parametrize(
    ("answer", "classes", "label"),
    [
        ("**Sports**", NEWS, "Sports"),
        ('"sports."', NEWS, "Sports"),
        ("SCI/TECH", NEWS, "Sci/Tech"),
        ('{"label": "World"}', NEWS, "World"),
        ('```json\n{"Class": "world", "reason": "Not Sports."}\n```', NEWS, "World"),
        ("**Class:** Business", NEWS, "Business"),
        ("The category is **Sports**.", NEWS, "Sports"),
        ("Sports\n\nIt reports on the World Cup.", NEWS, "Sports"),
        ("Not relevant.", RELEVANCE, "not relevant"),
        ("relevant", RELEVANCE[::-1], "relevant"),
        ('{"label": 1.10}', ["1.1", "1.10"], "1.10"),
        ("01.", ["1", "01"], "01"),
        ("**Acme Inc.**", ["Acme Inc.", "Other (misc)"], "Acme Inc."),
        ("other (misc).", ["Acme Inc.", "Other (misc)"], "Other (misc)"),
        ("「配送」。", ["配送", "ÄRGER"], "配送"),
        ("ärger", ["配送", "ÄRGER"], "ÄRGER"),
        ("$Sports$", NEWS, "Sports"),
        ("Not World.\n\\[ \\boxed{\\text{Sci/Tech}} \\]", NEWS, "Sci/Tech"),
        ('It is not about World news. The correct answer is "Sports."', NEWS, "Sports"),
        ("A team won.\n\n**Answer:** Sports", NEWS, "Sports"),
        ("\\boxed{top\\_k}", ["top_k", "$5"], "top_k"),
        ("$5", ["5", "$5"], "$5"),
        ("us", ["US", "us"], "us"),
    ],
)
def test_wrapped_labels_are_read(answer, classes, label):
    assert read_label(answer, classes) == label


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "World or Sports",
        "World, Sports",
        "World\nSports",
        '{"label": ["World", "Sports"]}',
        "I'm sorry, I can't comment on World events.",
        "This is not Sports.",
        "Hard to say. The answer is World. The answer is Sports.",
        "A team won. The answer is not Sports.",
        "Hard to say. The answer is Sports. Or is it?",
        "\\boxed{World} or \\boxed{Sports}",
        "irrelevant",
        "It isn't relevant",
        "Us",
    ],
)
def test_anything_else_is_unparsed(answer):
    assert read_label(answer, [*NEWS, *RELEVANCE, "US", "us"]) is None


def test_unparsed_answers_are_wrong_and_shown(server, hosted, cli):
    replies = {"one": "a", "two": "a or b", "three": "", "four": "**B**"}
    server.answer = lambda prompt: replies[asked_text(prompt)]
    dataset = write_dataset([("x", "a"), ("y", "b")], list(zip(replies, "aabb", strict=True)))
    assert "Unparsed" in cli("run", "-m", "llm-direct", "-d", dataset, "--out", "run", *flags(hosted)).out
    cell = cbmbench.load_run("run").cells[0]
    assert (cell["accuracy"], cell["unparsed"], cell["macro_f1"]) == (0.5, 2, pytest.approx(2 / 3))


@pytest.fixture
def long_texts():
    train = [(f"{label} {number} " + "word " * 200, label) for label in "abc" for number in range(10)]
    return write_dataset(train, [("short", "a"), ("long " * 5000, "b")])


@pytest.mark.parametrize(("window", "all_shown"), [(3000, True), (700, False)])
def test_shots_are_shortened_and_then_dropped_evenly(window, all_shown, server, hosted, long_texts):
    cell = cbmbench.run(methods="llm-icl", datasets=long_texts, context_window=window, **hosted).cells[0]
    for body in server.requests:
        prompt = "\n".join(turn["content"] for turn in body["messages"])
        assert most_tokens(prompt) + body["max_tokens"] < window
        (shown,) = {prompt.count(f"Class:\n{label}\n") for label in "abc"}
        assert shown >= 1
        assert (shown == 10) == all_shown
        assert "Answer with one class name and nothing else." in prompt
    shots_cut, texts_cut = cell["warnings"]
    assert ("a class are shown" in shots_cut) != all_shown
    assert "1 of 2 texts were cut" in texts_cut


def test_a_context_too_small_for_one_shot_a_class_is_refused_while_planning(server, hosted, long_texts):
    with pytest.raises(cbmbench.InputError, match="--context-window"):
        cbmbench.run(methods=["llm-direct", "llm-icl"], datasets=long_texts, context_window=230, **hosted)
    assert not server.requests


def test_a_hosted_annotator_splits_its_table_to_fit(server, hosted, make_context):
    texts = [f"About {word}. " + "word " * 100 for word in ("parcels", "fees", "logins")] + ["couriers " * 900]
    context = make_context(**hosted, context_window=700)
    verdicts = context.annotator.annotate([(texts, ["On tracking.", "On prices."])], "step")[0]
    assert verdicts.tolist() == [[1, 0], [0, 1], [0, 0], [1, 0]]
    assert max(map(most_tokens, server.prompts)) < 700
    assert "were cut" in context.usage.warnings[0]
