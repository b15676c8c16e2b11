"""What differs where a person watches: a progress bar, and control characters spelt out."""

import io
import logging
import re
from typing import Any


class Terminal(io.TextIOWrapper):
    def write(self, text: str) -> int:
        return super().write(without_controls(text) if isinstance(text, str) else text)


def without_controls(text: str) -> str:
    """A terminal would obey the control characters in a label or a text, so they are spelt out."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


class ProgressBar(logging.StreamHandler):
    """Draws the records that have `progress` as one bar, which makes way for any other line."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "progress"):
            self.flush_bar()
            if record.levelno > logging.DEBUG:
                super().emit(record)
            return
        step, done, total = record.progress
        if done >= total:
            self.flush_bar()
            return
        if self._bar is None:
            self._bar = _started_bar(self.stream)
        self._bar.update(0, description=without_controls(step), completed=done, total=total, refresh=True)

    def flush_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _started_bar(stream: Any) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    options: Any = dict.fromkeys(["auto_refresh", "redirect_stdout", "redirect_stderr"], False)
    bar = Progress(*columns, console=Console(file=stream), transient=True, **options)
    bar.add_task("")
    bar.start()
    bar.console.show_cursor()  # or a killed command would leave it hidden
    return bar
