"""Fine-tuned classifiers: a backbone, mean pooling and a linear head."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from cbmbench import Context, Estimate, Method, Params, Predictions, Task, Traits
from cbmbench_methods.toolkit import LinearHead
from cbmbench_methods.toolkit.backbones import BlackBoxParams, Encoder, black_box, with_dev_rows


class FineTune(Method[BlackBoxParams]):
    params_type: ClassVar[type[Params]] = BlackBoxParams
    traits = Traits(few_shot=False, predicts_without_llm=True, classifier_free=False)

    def check(self, task: Task, context: Context) -> None:
        context.checkpoint(self.params.backbone)

    def estimate(self, task: Task, texts: Sequence[str], context: Context) -> Estimate:
        return Estimate()

    def fit(self, task: Task, context: Context) -> None:
        self._encoder = black_box(with_dev_rows(task), self.params, context)
        self._classes: Sequence[str] = task.classes

    def predict(self, texts: Sequence[str], context: Context) -> Predictions:
        scores = LinearHead.load(self._encoder.folder).scores(self._encoder.features(texts, context))
        return Predictions.from_scores(scores, self._classes)

    def save(self, folder: Path) -> None:
        self._encoder.save(folder)

    def load(self, folder: Path, classes: Sequence[str]) -> None:
        self._encoder, self._classes = Encoder.load(folder, self.params.max_tokens), classes


class RobertaParams(BlackBoxParams):
    backbone: str = "FacebookAI/roberta-base"


class Roberta(FineTune):
    params_type = RobertaParams


class DistilBertParams(BlackBoxParams):
    backbone: str = "distilbert/distilbert-base-uncased"


class DistilBert(FineTune):
    params_type = DistilBertParams
