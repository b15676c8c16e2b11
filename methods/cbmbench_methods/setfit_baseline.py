"""SetFit, through its own library: contrastive tuning of the embedder, then logistic regression."""

import contextlib
import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pydantic import PositiveFloat, PositiveInt

from cbmbench import Context, Estimate, InputError, Method, Params, Predictions, Task, Traits
from cbmbench_methods.toolkit import LinearHead, default_prompt


class SetFitParams(Params):
    iterations: PositiveInt = 5
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 2e-5

    def passes(self, rows: int) -> float:
        return 1 + 3 * self.epochs * 4 * self.iterations  # two pairs of texts for each shot and iteration


class SetFit(Method[SetFitParams]):
    params_type = SetFitParams
    traits = Traits(few_shot=True, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        if find_spec("setfit") is None:
            raise InputError("The setfit extra is missing. In cbmbench's folder, run: pip install '.[setfit]'")
        context.require("embedder")

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        inputs = [task.texts, task.targets.tolist(), self.params.model_dump()]
        self._body = context.artifact("setfit-body", inputs, lambda folder: self._tune(task, context, folder))
        self._classes: Sequence[str] = task.classes
        self._head = LinearHead.fit(context.load_embedder(self._body).encode(task.texts), task.targets)

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        vectors = context.load_embedder(self._body).encode(texts)
        return Predictions.from_scores(self._head.scores(vectors), self._classes)

    def save(self, folder: Path) -> None:
        # The library's own save would pickle the head.
        self._head.save(folder)
        shutil.copytree(self._body, folder / "embedder")

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._classes, self._head, self._body = classes, LinearHead.load(folder), folder / "embedder"

    def _tune(self, task: Task, context: Context, folder: Path) -> None:
        import setfit
        from transformers import TrainerCallback

        class Progress(TrainerCallback):
            def on_step_end(self, args: object, state: Any, control: object, **_: object) -> None:
                context.progress("tune the embedder", state.global_step, state.max_steps)

        setfit.logging.set_verbosity_warning()
        model = setfit.SetFitModel(model_body=context.embedder.trainable_copy())
        # The trainer prints its logs, and standard output is for results.
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
            arguments = setfit.TrainingArguments(
                output_dir=scratch,
                num_iterations=self.params.iterations,
                num_epochs=self.params.epochs,
                batch_size=self.params.batch_size,
                body_learning_rate=self.params.learning_rate,
                seed=context.seed,
                save_strategy="no",
                report_to="none",
                show_progress_bar=False,
            )
            with _on_one_device(context.device), warnings.catch_warnings():
                trainer = setfit.Trainer(model=model, args=arguments, callbacks=[Progress()])
                warnings.filterwarnings("ignore", "'pin_memory' argument")
                texts = [default_prompt(model.model_body) + text for text in task.texts]
                trainer.train_embeddings(texts, task.targets.tolist(), args=arguments)
        model.model_body.save(str(folder), create_model_card=False)


@contextlib.contextmanager
def _on_one_device(name: str) -> Iterator[None]:
    """setfit builds its inner trainer's arguments itself, and those would take every GPU, each with a whole batch."""
    import torch
    from setfit import trainer

    class Arguments(trainer.SentenceTransformerTrainingArguments):
        n_gpu = int(name.startswith("cuda"))

        @property
        def device(self) -> torch.device:
            _ = super().device  # which also sets accelerate up
            return torch.device(name)

    arguments = partial(Arguments, use_cpu=name == "cpu")
    with (
        patch.object(trainer, "SentenceTransformerTrainingArguments", arguments),
        patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=name),
    ):
        yield
