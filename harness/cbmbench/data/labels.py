"""Turn labels as people type them into classes."""

from collections import Counter
from collections.abc import Iterable

from cbmbench.data.config import DatasetConfig
from cbmbench.data.files.records import folded


def class_names(labels: Iterable[str], config: DatasetConfig) -> dict[str, str]:
    """Each label's class. Of labels that differ only in case, the config's spelling counts, or else the commonest."""
    counts = Counter(labels)
    listed = config.labels or config.classes or []
    spellings: dict[str, str] = {}
    for name in [*listed, *sorted(counts, key=lambda label: (-counts[label], label))]:
        spellings.setdefault(folded(name), name)
    return {label: label if label in listed else spellings[folded(label)] for label in counts}
