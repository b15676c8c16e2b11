"""Seeded properties of the escapers, of prompt shortening and of the budget."""

import csv
import io
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from markdown_it import MarkdownIt

from cbmbench import InputError, Request
from cbmbench.accounting.ledger import Budget
from cbmbench.errors import SpendLimitError
from cbmbench.formats import Table, as_csv, plain
from cbmbench.models.tokens import most_tokens, shorten
from cbmbench_methods.toolkit import fit_shots

PIECES = [*"\\|*_`<>[]()!#&%$~^{}=+-@:\"',\n\t\r ", "a", "é", "配", "&amp;", "http", "1", "\x1b", "±"]
SEEDS = range(10)


def texts(seed, count=200):
    dice = random.Random(seed)
    return ["".join(dice.choices(PIECES, k=dice.randrange(1, 14))) for _ in range(count)]


@pytest.mark.parametrize("seed", SEEDS)
def test_markdown_renders_any_text_as_itself(seed):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for text in texts(seed):
        cells = [
            token for token in parser.parse(Table(["a", "b"], [[text, "end"]], 2).markdown()) if token.type == "inline"
        ]
        assert {child.type for child in cells[2].children} <= {"text"}, text
        assert ["".join(child.content for child in cell.children) for cell in cells[2:]] == [plain(text), "end"]


@pytest.mark.parametrize("seed", SEEDS)
def test_latex_gets_no_special_character_and_no_command_of_the_texts(seed):
    harmless = re.compile(
        r"\\(text(backslash|asciitilde|asciicircum|asciigrave|less|greater|bar){}|texttt{.}|[&%$#_{}])|{}|{[\[*]}|\$\\pm\$"
    )
    for text in texts(seed):
        row = Table(["a"], [[f"x{text}"]], 1).latex().split("\n")[4].removesuffix("\\\\")
        assert not re.search(r"[\\&%$#_{}~^<>|\[*]", harmless.sub("", row)), text


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_keeps_any_text_and_starts_no_formula(seed):
    given = texts(seed)
    rows = list(csv.reader(io.StringIO(as_csv(["a", "b"], [[text, "end"] for text in given]), newline="")))
    for text, (cell, end) in zip(given, rows[1:], strict=True):
        assert end == "end"
        assert cell in (text, f"'{text}")
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            assert re.fullmatch(r"[+-][\d,]+", cell)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shortened_text_is_a_start_within_its_tokens(seed):
    text = " ".join(texts(seed, 20))
    for tokens in range(most_tokens(text) + 1):
        assert text.startswith(start := shorten(text, tokens)) and most_tokens(start) <= tokens
    assert start == text


@pytest.mark.parametrize("seed", range(30))
def test_fitted_shots_fit_keep_every_class_and_leave_the_instructions(seed, hosted, make_context):
    dice = random.Random(seed)
    context = make_context(**hosted, context_window=dice.randrange(250, 2000))
    groups = [
        [" ".join(texts(dice.random(), dice.randrange(1, 30))) for _ in range(dice.randrange(1, 8))] for _ in "abc"
    ]

    def render(shown):
        return Request(
            "\n".join(["Sort these.", *(text for group in shown for text in group), "Which?"]), max_tokens=50
        )

    try:
        fitted = fit_shots(groups, render, context, reserve=20)
    except InputError:
        assert context.llm.room(render([[shorten(group[0], 32)] for group in groups])) < 20
        return
    assert context.llm.room(render(fitted)) >= 20
    most = max(map(len, fitted))
    for kept, group in zip(fitted, groups, strict=True):
        assert len(kept) == min(most, len(group)) >= 1
        assert all(map(str.startswith, group, kept))
    assert bool(context.usage.warnings) == (fitted != groups)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_requests_passes_the_budget_or_stops_far_short_of_it(seed):
    dice = random.Random(seed)
    limit, most_calls = dice.uniform(1, 40), dice.randrange(20, 120)
    budget, paid = Budget(limit, most_calls), []

    def request(worst, share):
        with suppress(SpendLimitError):
            budget.reserve(worst, threading.Event())
            threading.Event().wait(share / 1000)
            paid.append(worst * share)
            budget.settle(worst, worst * share)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(request, *([dice.random() for _ in range(400)] for _ in range(2))))
    assert (budget.spent, budget.calls) == (pytest.approx(sum(paid)), len(paid))
    assert sum(paid) <= limit and len(paid) <= most_calls
    assert sum(paid) > limit - 1 or len(paid) == most_calls
