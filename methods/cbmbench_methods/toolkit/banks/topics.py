"""CT-CBM's own bank (section 3.2): each text's topics, clustered and named."""

import json
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbmbench import Concept, Context, read_library, write_library
from cbmbench_methods.toolkit.banks.topic_requests import naming_request, topic_requests
from cbmbench_methods.toolkit.libraries import MAX_NAME_CHARACTERS, CopyDetector, proposed_concepts
from cbmbench_methods.toolkit.prompting import one_line

DIMENSIONS = 5
MIN_CLUSTER_SIZE = 5
UMAP_NEIGHBORS = 15
TOPICS_SHOWN = 15
NOISE = -1


@dataclass(frozen=True)
class TopicBank:
    concepts: Sequence[Concept]
    columns: dict[str, int]  # for each training topic, its concept's position, or NOISE

    @classmethod
    def discover(cls, texts: Sequence[str], max_concepts: int, context: Context) -> "TopicBank":
        def build(folder: Path) -> None:
            bank = _discover(texts, max_concepts, context)
            write_library(folder / "library.json", bank.concepts)
            (folder / "topics.json").write_text(json.dumps(bank.columns))

        folder = context.artifact("ctcbm-topics", [list(texts), max_concepts], build)
        return cls(read_library(folder / "library.json"), json.loads((folder / "topics.json").read_text()))

    def labels(self, texts: Sequence[str], context: Context) -> np.ndarray:
        """A topic that no training text had goes where its nearest training topic went."""
        by_text = topics_of(texts, context)
        columns, known = dict(self.columns), list(self.columns)
        if known and (new := sorted({topic for topics in by_text for topic in topics} - columns.keys())):
            embedder = context.embedder.in_fp32()
            nearest = (embedder.encode(new) @ embedder.encode(known).T).argmax(axis=1)
            columns |= {topic: columns[known[at]] for topic, at in zip(new, nearest, strict=True)}
        labels = np.zeros((len(texts), len(self.concepts)), dtype=bool)
        for row, topics in enumerate(by_text):
            labels[row, [columns[topic] for topic in topics if columns.get(topic, NOISE) != NOISE]] = True
        return labels


def topics_of(texts: Sequence[str], context: Context) -> list[set[str]]:
    answers = context.llm.ask(topic_requests(texts, context), "list topics")
    listed: list[list[str]] = [answer.data["topics"] if answer.usable else [] for answer in answers]
    return [{one_line(topic).casefold()[:MAX_NAME_CHARACTERS] for topic in topics} - {""} for topics in listed]


def cluster_topics(vectors: np.ndarray, seed: int) -> list[list[int]]:
    """Each cluster's topics, those nearest its centre first. Noise is left out."""
    if len(vectors) <= UMAP_NEIGHBORS:
        return []
    from umap import UMAP

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="umap")
        reducer = UMAP(UMAP_NEIGHBORS, DIMENSIONS, random_state=seed, compatibility_layout=True)
        points = reducer.fit_transform(vectors)
    return dense_clusters(points)


def dense_clusters(points: np.ndarray) -> list[list[int]]:
    """None holds more than half of the points. Else a few outlying topics make HDBSCAN take all others as one."""
    from sklearn.cluster import HDBSCAN

    # scikit-learn counts the point itself among min_samples; the paper's hdbscan package does not.
    clusterer = HDBSCAN(MIN_CLUSTER_SIZE, MIN_CLUSTER_SIZE + 1, max_cluster_size=len(points) // 2, copy=True)
    found = clusterer.fit_predict(points)
    clusters = [np.flatnonzero(found == cluster) for cluster in range(found.max() + 1)]
    return [
        cluster[np.linalg.norm(points[cluster] - points[cluster].mean(axis=0), axis=1).argsort()].tolist()
        for cluster in clusters
    ]


def _discover(texts: Sequence[str], max_concepts: int, context: Context) -> TopicBank:
    by_text = topics_of(texts, context)
    detector = CopyDetector(texts, context.rows_are_public)
    topics = sorted({topic for listed in by_text for topic in listed if not detector.repeats_detail(topic)})
    found = cluster_topics(context.embedder.in_fp32().encode(topics), context.seed) if topics else []
    if not found:
        context.warn(f"The {len(topics)} topics form no clusters, so the most frequent ones are the concepts.")
    clusters = [[topics[at] for at in cluster] for cluster in found] or [[topic] for topic in topics]
    cluster_of = {topic: number for number, members in enumerate(clusters) for topic in members}
    frequency = Counter(
        number for listed in by_text for number in sorted({cluster_of[t] for t in listed if t in cluster_of})
    )
    kept = [clusters[number] for number, _ in frequency.most_common(max_concepts)]

    named = [Concept(name=cluster[0], description=f"The text is about {', '.join(cluster[:3])}.") for cluster in kept]
    if found:
        answers = context.llm.ask([naming_request(cluster[:TOPICS_SHOWN]) for cluster in kept], "name concepts")
        named = [[*proposed_concepts(answer, detector), plain][0] for answer, plain in zip(answers, named, strict=True)]
    concepts: dict[str, Concept] = {}
    columns = dict.fromkeys(topics, NOISE)
    for concept, members in zip(named, kept, strict=True):  # clusters with one name merge
        merged = concepts.get(concept.name.casefold(), concept)
        concepts[concept.name.casefold()] = merged.model_copy(
            update={"topics": (*merged.topics, *members[:TOPICS_SHOWN])}
        )
        columns |= dict.fromkeys(members, list(concepts).index(concept.name.casefold()))
    nothing = Concept(name="No topic", description="The LLM listed no topic.")
    return TopicBank(list(concepts.values()) or [nothing], columns)
