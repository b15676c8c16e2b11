"""The one owner of a command's store and models."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from cbmbench.accounting.usage import ModelIdentity, Tracker
from cbmbench.cache.store import Store
from cbmbench.errors import InputError, UnusableAnswersError
from cbmbench.workspace.context import CellContext
from cbmbench.workspace.roles import Models
from cbmbench.workspace.settings import Settings

log = logging.getLogger(__name__)


class Workspace:
    """The cache, one spend limit, and the models of each set of settings.

    With a `run` folder, spending goes into its ledger, and the limit covers what that already holds. A saved model
    gives the models that it was `fitted_with`, and gets their revisions.
    """

    def __init__(self, settings: Settings, run: Path | None = None, fitted_with: Iterable[ModelIdentity] = ()) -> None:
        self.settings = settings
        self.store = Store(settings.cache_dir, run, settings.budget, settings.max_calls)
        self._fitted_with = list(fitted_with)
        self._models: dict[str, Models] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def models(self, settings: Settings | None = None) -> Models:
        settings = settings or self.settings
        if (key := settings.model_dump_json(include=settings.shaping("models"))) not in self._models:
            self._models.setdefault(key, Models(settings, self.store.answers, self._fitted_with))
        return self._models[key]

    def context(
        self,
        seed: int,
        settings: Settings | None = None,
        cell: str = "",
        title: str = "",
        quiet: bool = False,
        public: bool = False,
    ) -> CellContext:
        """A new context, whose spending is booked to `cell` and whose messages have the `title`."""
        tracker = Tracker(cell, title, self.store.budget.__str__, quiet)
        return CellContext(seed, self.models(settings), self.store, tracker, public)

    @contextmanager
    def session(self, seed: int, title: str, quiet: bool = False) -> Iterator[CellContext]:
        """A context for work outside a cell, where a failure is raised and not stored. It closes the workspace."""
        context = self.context(seed, title=title, quiet=quiet)
        try:
            with self, context.tracker.phase("predict"):
                try:
                    yield context
                except UnusableAnswersError as error:
                    context.reopen_unusable_answers()
                    raise InputError(str(error)) from None
        finally:
            if self.store.budget.calls:
                log.info("%s: %s", title, self.store.budget)
