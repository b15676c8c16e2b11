"""How long a step still takes, at its rate so far."""

from typing import NamedTuple


class Report(NamedTuple):
    done: int
    time: float


class Pace:
    def __init__(self) -> None:
        self._step = "", 0
        self._first = self._last = Report(0, 0.0)

    def seconds_left(self, step: str, done: int, total: int, now: float) -> float | None:
        """The rate counts from the first finished work, which leaves out loading a model and what was cached."""
        if (step, total) != self._step or done < self._last.done or self._last.done in (0, total):
            self._step, self._first = (step, total), Report(done, now)
        self._last = Report(done, now)
        if done == self._first.done:
            return None
        return (total - done) * (now - self._first.time) / (done - self._first.done)
