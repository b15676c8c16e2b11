"""The concepts that the harness gives to methods: the list of `--concepts`, and those of the controls."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, permutations
from pathlib import Path

import numpy as np

from cbmbench.api.concepts import Concept, read_library
from cbmbench.data.concept_sheets import SHEET_SUFFIXES, read_checked_pairs, read_concept_sheet, read_verdicts, text_id
from cbmbench.data.dataset import Annotation, Dataset, DatasetConfig
from cbmbench.data.labels import class_key, folded
from cbmbench.errors import InputError, abridged
from cbmbench.files import digest, read_text

SUBJECTS_FILE = Path(__file__).with_name("irrelevant_subjects.txt")
# The parameters by which concept methods take a library file.
LIST_PARAMETERS = {"library", "bank"}
STEM_LETTERS = 5
MOST_MENTIONS = 0.01
FEWEST_SUBJECTS = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConceptList:
    """`checked` has a person's labels from the list's own workbook, by concept name and then by `text_id`.

    `verdicts` are those with which that person overrules the check.
    """

    name: str
    concepts: tuple[Concept, ...]
    checked: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    verdicts: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, given: str | Path, dataset: Dataset) -> "ConceptList":
        """`given` is a library file, a sheet, or "dataset"."""
        config = dataset.config
        concepts = read_concepts(given) if isinstance(given, Path) else [c.plain() for c in config.labelled_concepts]
        if not concepts:
            raise InputError(
                f"--concepts dataset: {config.name} has no concepts. List them under 'concepts' in its config, "
                "or give --concepts a library file."
            )
        described = {folded(concept.name): folded(concept.description) for concept in config.labelled_concepts}
        if reworded := [c.name for c in concepts if described.get(folded(c.name)) not in (None, folded(c.description))]:
            log.warning(
                "%s describes %s otherwise than %s does. They are still scored against people's labels of those names.",
                *(given, abridged(reworded), config.name),
            )
        checked = _checked_pairs(given, concepts, dataset) if isinstance(given, Path) else {}
        verdicts = read_verdicts(given) if isinstance(given, Path) and given.suffix.lower() in SHEET_SUFFIXES else {}
        return cls(Path(given).name, spelt_as(dataset.classes, concepts), checked, verdicts)

    @property
    def fingerprint(self) -> str:
        return digest(
            [*(concept.model_dump() for concept in self.concepts), *filter(None, (self.checked, self.verdicts))]
        )


def read_concepts(file: Path) -> list[Concept]:
    concepts = read_concept_sheet(file) if file.suffix.lower() in SHEET_SUFFIXES else read_library(file)
    if repeated := [name for name, count in Counter(folded(c.name) for c in concepts).items() if count > 1]:
        raise InputError(f"{file} has two concepts called '{repeated[0]}'. Rename one.")
    return concepts


def spelt_as(classes: Sequence[str], concepts: Sequence[Concept]) -> tuple[Concept, ...]:
    """A concept's classes may be spelt as the labels of a data file may."""
    spellings = {class_key(name): name for name in classes}
    named = {name: spellings.get(class_key(name), name) for c in concepts for name in (c.label, c.against) if name}
    return tuple(_with_classes(concept, named) for concept in concepts)


def _checked_pairs(file: Path, concepts: Sequence[Concept], dataset: Dataset) -> dict[str, dict[str, bool]]:
    """A pair belongs to the concept of its name or, if that was renamed, of its description."""
    if not (pairs := read_checked_pairs(file)):
        return {}
    by_name, by_meaning = ({folded(getattr(c, part)): c for c in concepts} for part in ("name", "description"))
    texts = {text_id(row.text) for row in [*dataset.train, *dataset.validation, *dataset.test]}
    checked: dict[str, dict[str, bool]] = {}
    reworded, unused = dict[str, None](), 0
    for pair in pairs:
        concept = by_name.get(folded(pair.concept)) or by_meaning.get(folded(pair.meaning))
        if concept is None or pair.text_id not in texts:
            unused += 1
            continue
        checked.setdefault(concept.name, {})[pair.text_id] = pair.is_present
        if pair.meaning and folded(pair.meaning) != folded(concept.description):
            reworded[concept.name] = None
    if unused:
        log.warning(
            "%d of the %d labelled pairs in %s are not used, since their concept or text is gone.",
            unused,
            len(pairs),
            file,
        )
    if reworded:
        log.warning("%s was reworded after its pairs were drawn. It is still scored against them.", abridged(reworded))
    return checked


def people_labels(
    concepts: Sequence[Concept],
    config: DatasetConfig,
    given: ConceptList | None,
    texts: Sequence[str],
    annotations: Sequence[Annotation],
) -> np.ndarray:
    """(rows, concepts): 1, 0, or NaN where nobody labelled that concept in that row.

    A concept is the data set's if it has the same description or, if it is of a `given` list, the same name.
    """
    labelled = config.labelled_concepts
    descriptions = {folded(concept.description): column for column, concept in enumerate(labelled)}
    names = {folded(concept.name): column for column, concept in enumerate(labelled) if given}
    columns = [
        names.get(folded(concept.name), descriptions.get(folded(concept.description), -1)) for concept in concepts
    ]
    rows = np.full((len(texts), len(labelled) + 1), np.nan)
    if labelled:
        rows[:, :-1] = np.array([annotation.concepts for annotation in annotations], dtype=float)
    labels = rows[:, columns]
    if given and given.checked:
        ids = list(map(text_id, texts))
        checked = np.array([[given.checked.get(c.name, {}).get(text) for c in concepts] for text in ids], dtype=float)
        labels = np.where(np.isnan(checked), labels, checked)
    return labels


def hidden_labels(config: DatasetConfig, annotations: Sequence[Annotation]) -> tuple[list[str], np.ndarray]:
    """The names of people's concepts, labelled or hidden, and their labels as `people_labels` gives them."""
    values = sorted({value for annotation in annotations for value in annotation.hidden})
    names = [*(concept.name for concept in config.labelled_concepts), *values]
    rows = [[*row.concepts, *(value in row.hidden if row.hidden else None for value in values)] for row in annotations]
    return names, np.array(rows, dtype=float).reshape(len(rows), len(names))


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
