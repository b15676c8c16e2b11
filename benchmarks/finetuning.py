"""StructCBM's fine-tuning of MiniLM, against the sentence-transformers trainer on the same pairs and epochs."""

import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

from benchmarks.common import SMALL_EMBEDDER, Figure, cold_context, concepts_of, sample, timed
from cbmbench import Concept, Task
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench_methods.structcbm import prediction
from cbmbench_methods.structcbm.finetuning import finetuned_embedder
from cbmbench_methods.structcbm.params import StructCBMParams

ROWS = 1000
PARAMS = StructCBMParams()


def train_peer(task: Task, concepts: list[Concept], folder: str) -> None:
    pairs = [
        {"text": text, "concept": concept.description, "score": float(label == concept.label)}
        for text, label in zip(task.texts, task.labels, strict=True)
        for concept in concepts
    ]
    model = SentenceTransformer(SMALL_EMBEDDER, revision=find_checkpoint(SMALL_EMBEDDER).revision, device="cpu")
    arguments = SentenceTransformerTrainingArguments(
        folder,
        num_train_epochs=PARAMS.epochs,
        learning_rate=PARAMS.learning_rate,
        per_device_train_batch_size=PARAMS.batch_size,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    with redirect_stdout(StringIO()):
        SentenceTransformerTrainer(model, arguments, Dataset.from_list(pairs), loss=CosineSimilarityLoss(model)).train()
    model.save(folder, create_model_card=False)


def measure(data_dir: Path) -> Iterator[Figure]:
    drawn, concepts = sample(data_dir, ROWS), concepts_of("agnews")
    task, rows = drawn.task, drawn.evaluation
    with cold_context(embedder=SMALL_EMBEDDER) as context, tempfile.TemporaryDirectory() as peer:

        def accuracy(folder: Path) -> float:
            encode = context.load_embedder(folder).encode
            similarities = encode([row.text for row in rows]) @ encode([concept.description for concept in concepts]).T
            structure = prediction.Structure.of(concepts, task.classes)
            winners = prediction.decide(similarities, structure, PARAMS.top_m, PARAMS.top_k, PARAMS.alpha).winners
            return float(np.mean([task.classes[at] == row.label for at, row in zip(winners, rows, strict=True)]))

        training = PARAMS.epochs, PARAMS.learning_rate, PARAMS.batch_size
        tuned, seconds = timed(finetuned_embedder, task, concepts, context, *training)
        their_seconds = timed(train_peer, task, concepts, peer)[1]
        ours, theirs = accuracy(tuned), accuracy(Path(peer))
    source = f"{seconds:.1f} against {their_seconds:.1f} s, {len(task.texts) * len(concepts)} pairs, MiniLM"
    yield Figure("StructCBM's fine-tuning, times as fast", their_seconds / seconds, source, at_least=2.5)
    source = f"{ours:.3f} against {theirs:.3f}, {ROWS:,} rows"
    yield Figure("… points of accuracy lost", 100 * (theirs - ours), source, at_most=1)
