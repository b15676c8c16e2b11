"""The concepts that the harness gives to methods: the list of `--concepts`, and those of the controls."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, permutations
from pathlib import Path

import numpy as np

from cbmbench.api.concepts import Concept, read_library
from cbmbench.data.dataset import Annotation, DatasetConfig
from cbmbench.data.labels import class_key, folded
from cbmbench.errors import InputError, abridged
from cbmbench.files import digest, read_text

SUBJECTS_FILE = Path(__file__).with_name("irrelevant_subjects.txt")
STEM_LETTERS = 5
MOST_MENTIONS = 0.01
FEWEST_SUBJECTS = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConceptList:
    name: str
    concepts: tuple[Concept, ...]

    @classmethod
    def of(cls, given: str | Path, config: DatasetConfig, classes: Sequence[str]) -> "ConceptList":
        """`given` is a library file, or "dataset". Classes may be spelt as the labels of a data file may."""
        concepts = read_library(given) if isinstance(given, Path) else [c.plain() for c in config.labelled_concepts]
        if not concepts:
            raise InputError(
                f"--concepts dataset: {config.name} has no concepts. List them under 'concepts' in its config, "
                "or give --concepts a library file."
            )
        if repeated := [name for name, count in Counter(folded(c.name) for c in concepts).items() if count > 1]:
            raise InputError(f"{given} has two concepts called '{repeated[0]}'. Rename one.")
        described = {folded(concept.name): folded(concept.description) for concept in config.labelled_concepts}
        if reworded := [c.name for c in concepts if described.get(folded(c.name)) not in (None, folded(c.description))]:
            log.warning(
                "%s describes %s otherwise than %s does. They are still scored against people's labels of those names.",
                *(given, abridged(reworded), config.name),
            )
        spellings = {class_key(name): name for name in classes}
        named = {name: spellings.get(class_key(name), name) for c in concepts for name in (c.label, c.against) if name}
        return cls(Path(given).name, tuple(_with_classes(concept, named) for concept in concepts))

    @property
    def fingerprint(self) -> str:
        return digest([concept.model_dump() for concept in self.concepts])


def people_labels(
    concepts: Sequence[Concept], config: DatasetConfig, annotations: Sequence[Annotation], by_name: bool
) -> np.ndarray:
    """(rows, concepts): 1, 0, or NaN where nobody labelled that concept in that row.

    A concept is the data set's if it has the same description or, `by_name`, the same name.
    """
    labelled = config.labelled_concepts
    descriptions = {folded(concept.description): column for column, concept in enumerate(labelled)}
    names = {folded(concept.name): column for column, concept in enumerate(labelled) if by_name}
    columns = [
        names.get(folded(concept.name), descriptions.get(folded(concept.description), -1)) for concept in concepts
    ]
    rows = np.array([(*annotation.concepts, None) for annotation in annotations], dtype=float)
    return rows.reshape(len(annotations), len(labelled) + 1)[:, columns]


def irrelevant(concepts: Sequence[Concept], texts: Sequence[str], seed: int) -> list[Concept]:
    """As many concepts for each class, about the subjects that the texts mention least."""
    counts = Counter(stem for text in texts for stem in {word[:STEM_LETTERS] for word in _words(text)})
    listed = [line for line in read_text(SUBJECTS_FILE).splitlines() if not line.startswith("#")]
    # A subject's longest word is its most telling one.
    mentions = {name: counts[max(_words(name), key=len)[:STEM_LETTERS]] for name in listed}
    # Every seed takes the first ones, so that the seeds share the annotator's and the judge's answers.
    ranked = sorted(listed, key=mentions.__getitem__)
    subjects = ranked[: max(sum(count <= MOST_MENTIONS * len(texts) for count in mentions.values()), FEWEST_SUBJECTS)]
    all_subjects = [*subjects, *map(" and ".join, permutations(subjects, 2))]
    chosen = [
        {
            "name": f"{subject} ({turn + 1})" if turn else subject,
            "description": f"The text is about {subject}.",
            "topics": (),
        }
        for at, subject in zip(range(len(concepts)), cycle(all_subjects))
        for turn in [at // len(all_subjects)]
    ]
    order = np.random.default_rng(seed).permutation(len(concepts))
    return [concept.model_copy(update=chosen[at]) for concept, at in zip(concepts, order, strict=True)]


def shuffled(concepts: Sequence[Concept], classes: Sequence[str], seed: int) -> list[Concept]:
    """Each class gets the concepts of another class."""
    order = [classes[at] for at in np.random.default_rng(seed).permutation(len(classes))]
    return [_with_classes(concept, dict(zip(order, order[1:] + order[:1], strict=True))) for concept in concepts]


def _with_classes(concept: Concept, new_names: dict[str, str]) -> Concept:
    sides = {"label": concept.label, "against": concept.against}
    return concept.model_copy(update={side: new_names.get(name, name) for side, name in sides.items() if name})


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text[:10_000].casefold())
