import io
import logging
from contextvars import copy_context

import pytest

from cbmbench.cli.terminal import ProgressBar
from cbmbench.formats import TERMINAL_WIDTH, Table

FIGURES = [f"0.{number:03}" for number in range(20)]
TABLE = Table(
    ["Method", "Note", *(f"A long title {n}" for n in range(20))], [["probe", "some words " * 20, *FIGURES]], 2
)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_a_table_fits_a_terminal_and_loses_nothing(width):
    def shown():
        TERMINAL_WIDTH.set(width)
        return TABLE.markdown()

    text = copy_context().run(shown)
    assert max(map(len, text.splitlines())) <= width < len(TABLE.markdown().splitlines()[0])
    assert [text.count(figure) for figure in FIGURES] == [1] * 20
    assert all("probe" in part for part in text.split("\n\n"))


def test_progress_is_one_bar_that_makes_way_for_other_lines(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = type("Screen", (io.StringIO,), {"isatty": lambda _: True})()
    bar = ProgressBar(stream)
    for done in range(1, 9):
        bar.handle(
            logging.makeLogRecord({"msg": "a line", "levelno": logging.DEBUG, "progress": ("[b]\x1b]0;", done, 9)})
        )
    assert "8/9" in stream.getvalue() and r"[b]\u001b]0;" in stream.getvalue()
    assert "\n" not in stream.getvalue() and "a line" not in stream.getvalue()
    bar.handle(logging.makeLogRecord({"msg": "Done.", "levelno": logging.INFO}))
    assert stream.getvalue().endswith("\x1b[2KDone.\n")
