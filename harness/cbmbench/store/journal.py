"""Which cache entries and models a run has asked for, so that even an unfinished run can be exported."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from cbmbench.identity import ModelIdentity
from cbmbench.store.logfile import LogFile

JOURNAL_FILE = "used.jsonl"


class Journal:
    def __init__(self, run: Path | None) -> None:
        self._file = LogFile(run and run / JOURNAL_FILE, "journal")
        self.keys: set[str] = set()
        self.models: dict[str, ModelIdentity] = {}
        for record in self._file.read():
            self._take(record["keys"], [ModelIdentity(**fields) for fields in record["models"]])

    def add(self, keys: Iterable[str], models: Iterable[ModelIdentity] = ()) -> None:
        new_keys = [key for key in keys if key not in self.keys]
        new_models = [model for model in models if self.models.get(model.name) != model]
        if new_keys or new_models:
            self._file.append({"keys": new_keys, "models": [asdict(model) for model in new_models]})
            self._take(new_keys, new_models)

    def _take(self, keys: list[str], models: list[ModelIdentity]) -> None:
        self.keys.update(keys)
        self.models.update({model.name: model for model in models})
