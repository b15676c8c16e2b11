"""What a fit takes over from the model that it replaces, and how the two compare."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cbmbench.api.concepts import Concept
from cbmbench.api.context import Note
from cbmbench.data.dataset import canonical_text
from cbmbench.errors import DamagedFileError
from cbmbench.files import compact_json, digest, read_json, write_text
from cbmbench.results.schema import Result, has_result

HELD_OUT_FOLDER = "held-out"


@dataclass(frozen=True)
class EarlierFit:
    """`predicted` has its held-out predictions by the hash of their text, and is empty if the cache lacks them."""

    result: Result
    predicted: Mapping[str, str | None]

    @classmethod
    def read(cls, cell: Path, cache_dir: Path) -> "EarlierFit | None":
        with suppress(DamagedFileError):
            if has_result(cell) and (result := Result.read(cell)).status == "ok":
                file = _file(cache_dir, result)
                return cls(result, read_json(file) if file.is_file() else {})
        return None

    def concepts_for(self, result: Result) -> tuple[Concept, ...]:
        """Its concepts, unless the new fit asks for another method, other settings or other classes."""
        asked = [(side.method, side.params, side.seed, side.classes) for side in (self.result, result)]
        return tuple(self.result.concepts) if asked[0] == asked[1] else ()

    def changes(self, result: Result, rows: Sequence[tuple[str, str, str | None]]) -> dict[str, Note]:
        """Notes for the new fit's `result`, from each held-out row's text, class and prediction."""
        both = [
            (self.predicted[key] == label, guess == label)
            for text, label, guess in rows
            if (key := _key(text)) in self.predicted
        ]
        before, after = ({concept.name for concept in side.concepts} for side in (self.result, result))
        return {
            "earlier_rows": self.result.n_train,
            "concepts_added": sorted(after - before),
            "concepts_dropped": sorted(before - after),
            "rows_compared": len(both),
            "rows_gained": both.count((False, True)),
            "rows_lost": both.count((True, False)),
        }


def note_held_out(cache_dir: Path, result: Result, texts: Sequence[str], predicted: Sequence[str | None]) -> None:
    """In the cache, since a text's hash confirms a guess of it, and a model's folder is made to be shared."""
    write_text(_file(cache_dir, result), compact_json(dict(zip(map(_key, texts), predicted, strict=True))))


def _file(cache_dir: Path, result: Result) -> Path:
    return cache_dir / HELD_OUT_FOLDER / digest(result.fingerprint)


def _key(text: str) -> str:
    return digest(canonical_text(text))
