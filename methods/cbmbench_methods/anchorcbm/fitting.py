"""AnchorCBM's stages, in order."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from cbmbench import CannotFitError, Concept, Context, Task, write_library
from cbmbench_methods.anchorcbm import labelling
from cbmbench_methods.anchorcbm.clauses import clauses_of
from cbmbench_methods.anchorcbm.discovery import discover, without_repeats
from cbmbench_methods.anchorcbm.guessing import class_statement, guesses_of
from cbmbench_methods.anchorcbm.head import fit_head
from cbmbench_methods.anchorcbm.params import AnchorCBMParams
from cbmbench_methods.anchorcbm.pool import Pool
from cbmbench_methods.anchorcbm.student import teach
from cbmbench_methods.toolkit import LinearHead, class_head, mean_vectors, surest_targets, with_unique_names

FEW_TEXTS = 200


def passages_of(texts: Sequence[str], params: AnchorCBMParams) -> list[list[str]]:
    return [clauses_of(text) if params.clauses else [text] for text in texts]


def fit_into(folder: Path, task: Task, given: Sequence[Concept], params: AnchorCBMParams, context: Context) -> None:
    """Write the concepts, the embedder, its `detectors`, the `head` on the concepts, and the `fallback`."""
    texts = [*task.texts, *task.unlabelled_texts]
    guesses = guesses_of(task, params, context) if task.unlabelled_texts else np.empty((0, len(task.classes)))
    likeliest, targets = (
        np.concatenate([task.targets, of]) for of in (guesses.argmax(axis=1), surest_targets(guesses))
    )
    passages = passages_of(texts, params)
    pool = Pool.of(passages, likeliest, context)
    concepts, labels = _labelled_concepts(task, pool, given, params, context)
    if len(texts) < FEW_TEXTS:
        context.warn(
            f"Concepts were learnt from only {len(texts)} texts, so many new texts will get no reason. "
            "A few hundred more, even without labels, would give more concepts and surer ones."
        )

    commonest = pool.texts_by_class(labels > 0.5).argmax(axis=0)
    owners = np.array(
        [task.classes.index(c.label) if c.label else at for c, at in zip(concepts, commonest, strict=True)]
    )
    is_elsewhere = (pool.targets[:, None] != owners) & (targets[pool.rows] >= 0)[:, None]
    is_elsewhere[:, : len(given)] = False
    model, detectors = teach(passages, targets, pool, labels, is_elsewhere, params, context)
    model.save(str(folder / "embedder"), create_model_card=False)

    vectors = context.load_embedder(folder / "embedder").encode([clause for parts in passages for clause in parts])
    whole = mean_vectors(vectors, passages)
    fallback = class_head(whole[targets >= 0], targets[targets >= 0])
    targets = np.where(targets >= 0, targets, fallback.scores(whole).argmax(axis=1))
    activations = np.maximum.reduceat(expit(detectors.scores(vectors)), np.cumsum([0, *map(len, passages)])[:-1])
    # The student smooths the annotator's answers, which shows more concepts to be alike.
    kept = without_repeats(
        activations > 0.5, ((activations > 0.5) & (targets[:, None] == owners)).sum(axis=0), len(given)
    )
    kept = kept or [0]
    fit_head(activations[:, kept], owners[kept], targets, len(task.classes)).save(folder)
    LinearHead(detectors.weights[:, kept], detectors.bias[kept]).save(folder, "detectors")
    fallback.save(folder, "fallback")
    owned = [concepts[at].model_copy(update={"label": task.classes[owners[at]]}) for at in kept[len(given) :]]
    write_library(folder / "library.json", with_unique_names([*given, *owned]))


def _labelled_concepts(
    task: Task, pool: Pool, given: Sequence[Concept], params: AnchorCBMParams, context: Context
) -> tuple[list[Concept], np.ndarray]:
    """The given concepts come first. Those of an earlier fit take the place of a search."""
    earlier = (
        [c.model_copy(update={"label": None}) for c in task.earlier_concepts if c not in given]
        if params.finds(given)
        else []
    )
    concepts, labels = [*given, *earlier], np.full((len(pool.clauses), len(given) + len(earlier)), np.nan)
    if given:
        labelling.take_peoples_labels(task, pool, given, labels, context)
        labelling.label(pool, given, labels[:, : len(given)], params.judgements, context, thorough=True)
        if idle := [concept.name for at, concept in enumerate(given) if not (labels[:, at] > 0.5).any()]:
            if 2 * len(idle) > len(given) and not params.find:
                raise CannotFitError(
                    f"The annotator finds {len(idle)} of the {len(given)} concepts in no text, such as '{idle[0]}'.",
                    "Reword them, or set find=true to add concepts from the texts.",
                )
            context.warn(f"These concepts get no weight, since the annotator finds them in no text: {', '.join(idle)}.")
    if earlier:
        labelling.label(pool, earlier, labels[:, len(given) :], params.judgements, context)
    elif params.finds(given):
        concepts, labels = discover(task, pool, given, labels, params, context)
    if not concepts:
        context.warn("No concept was found that some texts of a class share, so the classes' names stand in.")
        concepts = [Concept(name=name, description=class_statement(name), label=name) for name in task.classes]
        labels = np.eye(len(concepts))[pool.targets]
    return concepts, labels
