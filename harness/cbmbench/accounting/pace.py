"""How long a step or a run still takes, at its rate so far."""

from collections.abc import Sequence
from statistics import fmean


class Pace:
    def __init__(self) -> None:
        self._step = "", 0
        self._started = 0.0
        self._done_at_start = self._done = 0

    def seconds_left(self, step: str, done: int, total: int, now: float) -> float | None:
        """The rate counts from the first finished work, which leaves out loading a model and what was cached."""
        if (step, total) != self._step or done < self._done or self._done in (0, total):
            self._step, self._started, self._done_at_start = (step, total), now, done
        self._done = done
        if done == self._done_at_start:
            return None
        return (total - done) * (now - self._started) / (done - self._done_at_start)


def run_seconds_left(methods: Sequence[str], seconds: Sequence[float]) -> float:
    """The first cells took these `seconds`. A later one counts as the mean of its method's, or else of all."""
    by_method: dict[str, list[float]] = {}
    for method, spent in zip(methods, seconds, strict=False):
        by_method.setdefault(method, []).append(spent)
    return sum(fmean(by_method.get(method, seconds)) for method in methods[len(seconds) :]) if seconds else 0
