"""A trained, frozen backbone in a folder. Cells share its features as they share its weights."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from cbmbench import Context, Task
from cbmbench_methods.toolkit.backbones.backbone import Backbone
from cbmbench_methods.toolkit.backbones.tuning import TuningParams, tune
from cbmbench_methods.toolkit.linear import LinearHead

BASELINE_FILE = "baseline.safetensors"
FEATURES_KEPT = 4

_last_loaded: dict[tuple[str, int, str], Backbone] = {}
_last_features: dict[tuple[str, ...], np.ndarray] = {}


@dataclass(frozen=True)
class Encoder:
    folder: Path
    max_tokens: int

    @classmethod
    def trained(
        cls,
        name: str,
        inputs: object,
        train: Callable[[Backbone, Path], None],
        task: Task,
        params: TuningParams,
        context: Context,
    ) -> "Encoder":
        """`train` changes the backbone and may add files. `inputs` is what it needs beyond task and `params`."""

        @wraps(train)  # its module's source decides when the artifact is stale
        def build(folder: Path) -> None:
            backbone = Backbone.pretrained(params.backbone, params.max_tokens, context)
            train(backbone, folder)
            backbone.save(folder)

        settings = params.model_dump(include=set(TuningParams.model_fields))
        rows = [task.classes, task.texts, task.labels, task.dev_texts, task.dev_labels]
        return cls(context.artifact(name, [rows, settings, inputs], build), params.max_tokens)

    def backbone(self, context: Context) -> Backbone:
        """Shared within the process, so it must not be trained."""
        key = context.folder_digest(self.folder), self.max_tokens, context.device
        if key not in _last_loaded:
            _last_loaded.clear()
            _last_features.clear()
            _last_loaded[key] = Backbone.load(self.folder, self.max_tokens, context)
        return _last_loaded[key]

    def features(self, texts: Sequence[str], context: Context) -> np.ndarray:
        """The last few are kept in memory, since the cells that share an encoder score the same texts in turn."""
        backbone = self.backbone(context)
        tokens, key = backbone.tokenize(texts, context), (context.precision, *texts)
        if key not in _last_features:
            _last_features[key] = backbone.features(tokens, context)
            if len(_last_features) > FEATURES_KEPT:
                del _last_features[next(iter(_last_features))]
        return _last_features[key].copy()

    def training_features(self, texts: Sequence[str], context: Context) -> np.ndarray:
        """The `features` of rows that other cells train on too, which are therefore stored."""

        def build(folder: Path) -> None:
            save_file({"features": self.features(texts, context)}, folder / "features.safetensors")

        inputs = [context.folder_digest(self.folder), self.max_tokens, list(texts)]
        return load_file(context.artifact("features", inputs, build) / "features.safetensors")["features"]

    def save(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder / "encoder")

    @classmethod
    def load(cls, folder: Path, max_tokens: int) -> "Encoder":
        return cls(folder / "encoder", max_tokens)


class BlackBoxParams(TuningParams):
    finetuned: bool = False


def black_box(task: Task, params: BlackBoxParams, context: Context) -> Encoder:
    """The backbone fine-tuned with a linear head. Its folder also holds that head, and `padding_features`."""

    def train(backbone: Backbone, folder: Path) -> None:
        tokens = backbone.tokenize(task.texts, context)
        if params.finetuned:
            LinearHead.fit(backbone.features(tokens, context), task.targets).save(folder)
        else:
            head = torch.nn.Linear(backbone.width, len(task.classes))
            targets = torch.tensor(task.targets, device=context.device)

            def loss(features: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
                return torch.nn.functional.cross_entropy(head(features), targets[rows])

            tune(backbone, head, loss, task, params, context, classify=head)
            LinearHead.of(head).save(folder)
        padding = [backbone.pad_token] * int(np.median([len(ids) for ids in tokens]))
        save_file({"features": backbone.features([padding], context)[0]}, folder / BASELINE_FILE)

    return Encoder.trained("black-box", params.finetuned, train, task, params, context)


def padding_features(encoder: Encoder) -> np.ndarray:
    """Of a text of padding alone, at the training texts' median length."""
    return load_file(encoder.folder / BASELINE_FILE)["features"]
