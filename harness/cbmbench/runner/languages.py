"""Make sure that a run's models can read its texts."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.errors import InputError
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.tokens import (
    UNREADABLE_SHARE,
    count_unreadable,
    examined,
    in_other_scripts,
    transformers_tokenizer,
)
from cbmbench.runner.settings import MULTILINGUAL_EMBEDDER, Settings

_LLM_MEND = "Give --{} a hosted model, or a multilingual one."
MENDS = {
    "embedder": f"Give --embedder a multilingual model, such as {MULTILINGUAL_EMBEDDER}.",
    "checkpoint": "Give the method a multilingual backbone, with --set METHOD.backbone=FacebookAI/xlm-roberta-base.",
    "llm": _LLM_MEND.format("llm"),
    "annotator": _LLM_MEND.format("annotator"),
    "judge": _LLM_MEND.format("judge") + " Or skip the concept metrics with --concept-sample 0.",
}


class LanguageCheck:
    """Of one data set. `settings` has a multilingual embedder if the texts need one and the user chose none."""

    def __init__(self, texts: Sequence[str], settings: Settings) -> None:
        texts = examined(texts)
        self._total, self._foreign = len(texts), in_other_scripts(texts)
        self._unreadable: dict[str, int] = {}
        is_foreign = len(self._foreign) >= UNREADABLE_SHARE * self._total
        self._is_switched = is_foreign and "embedder" not in settings.model_fields_set
        self.settings = settings.model_copy(update={"embedder": MULTILINGUAL_EMBEDDER} if self._is_switched else {})

    def check(self, used: Mapping[str, ModelIdentity]) -> list[str]:
        """Refuse a model that cannot read the texts, and return the warnings. `used` is by role."""
        warnings = []
        if self._is_switched and "embedder" in used:
            warnings.append(
                f"Many texts are not in the Latin alphabet, so the embedder is {MULTILINGUAL_EMBEDDER}. "
                "Choose another with --embedder."
            )
        for role, model in used.items() if self._foreign else ():
            if model.revision is None or (model.is_local and self.settings.replay):
                continue
            if model.model not in self._unreadable:
                self._unreadable[model.model] = count_unreadable(self._foreign, _tokenizer(model.model, model.revision))
            if count := self._unreadable[model.model]:
                cause = f"{model.model} does not know the script of {count} of the {self._total} texts examined."
                if count >= UNREADABLE_SHARE * self._total:
                    raise InputError(f"{cause} {MENDS[role.partition(':')[0]]}")
                warnings.append(f"{cause} It can only guess at those.")
        return warnings


@cache
def _tokenizer(name: str, revision: str) -> Any:
    from transformers import AutoTokenizer

    checkpoint = find_checkpoint(name, revision)
    if checkpoint.config.get("model_type") in (None, "model2vec"):
        return transformers_tokenizer(checkpoint.load_sentence_transformer(device="cpu"))
    return checkpoint.load(AutoTokenizer)
