"""A variant of CT-CBM that keeps the concepts of its bank that say most about the class."""

from collections.abc import Callable

import numpy as np
from pydantic import PositiveInt
from sklearn.feature_selection import mutual_info_classif

from cbmbench import Context, Task, hookimpl
from cbmbench_methods.toolkit import presence_levels
from cbmbench_methods.toolkit.backbones import (
    BlackBoxParams,
    EncoderBottleneck,
    HeadParams,
    Rows,
    black_box,
    train_heads,
)
from cbmbench_methods.toolkit.banks import Bank, BankParams, training_labels


@hookimpl
def register_methods(register: Callable[..., None]) -> None:
    register("informative-concepts", "cbmbench_informative_concepts:Informative", "CT-CBM by mutual information")


class InformativeParams(HeadParams, BlackBoxParams, BankParams):
    kept: PositiveInt = 6


class Informative(EncoderBottleneck[InformativeParams]):
    params_type = InformativeParams
    takes_concepts = takes_concept_labels = True

    def fit(self, task: Task, context: Context) -> None:
        bank = Bank(task, self.params, context).concepts()
        labels = training_labels(task, task.texts, bank, context)
        information = mutual_info_classif(labels, task.targets, discrete_features=True)
        kept = np.argsort(-information, kind="stable")[: self.params.kept].tolist()

        self.encoder = black_box(task, self.params, context)
        rows = Rows(self.encoder.training_features(task.texts, context), task.targets, labels[:, kept])
        trained = train_heads(rows, rows, self.params, context.seed)
        self.concepts, self.classes = [bank[at] for at in kept], task.classes
        self.layer, self.head = trained.layer, trained.head
        self.present, self.absent = presence_levels(self.layer(rows.features), rows.labels)
