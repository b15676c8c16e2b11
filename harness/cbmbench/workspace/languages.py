"""Make sure that a run's models can read its texts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from cbmbench.accounting.usage import ModelIdentity
from cbmbench.errors import InputError
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.tokens import (
    UNREADABLE_SHARE,
    examined,
    in_other_scripts,
    transformers_tokenizer,
    unreadable,
)
from cbmbench.workspace.settings import (
    DEFAULT_ANNOTATOR,
    DEFAULT_EMBEDDER,
    DEFAULT_JUDGE,
    DEFAULT_LLM,
    MULTILINGUAL_EMBEDDER,
    SMALL_EMBEDDER,
    Settings,
)

ENGLISH_MODELS = (
    *(
        name.removeprefix("local:")
        for name in (DEFAULT_LLM, DEFAULT_ANNOTATOR, DEFAULT_JUDGE, DEFAULT_EMBEDDER, SMALL_EMBEDDER)
    ),
    *("bert-base-uncased", "/roberta-base"),
)
# A foreign name can make a short English text look foreign, but seldom by these odds.
LEAST_ODDS_AGAINST_ENGLISH = 30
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

    def __init__(self, texts: Sequence[str], settings: Settings, is_public: bool = False) -> None:
        texts = examined(texts)
        self._total, self._foreign = len(texts), in_other_scripts(texts)
        self._unreadable: dict[str, int] = {}
        self._cause = None
        if len(self._foreign) >= UNREADABLE_SHARE * self._total:
            self._cause = "Many texts are not in the Latin alphabet"
        elif not is_public and (languages := _other_languages(texts)).total() >= UNREADABLE_SHARE * self._total:
            self._cause = (
                f"Many texts are not in English (their commonest language is '{languages.most_common(1)[0][0]}')"
            )
        self._is_switched = bool(self._cause) and "embedder" not in settings.model_fields_set
        self.settings = settings.model_copy(update={"embedder": MULTILINGUAL_EMBEDDER} if self._is_switched else {})

    def check(self, used: Mapping[str, ModelIdentity]) -> list[str]:
        """Refuse a model that cannot read the texts, and return the warnings. `used` is by role."""
        warnings = []
        if self._is_switched and "embedder" in used:
            warnings.append(
                f"{self._cause}, so the embedder is {MULTILINGUAL_EMBEDDER}. Choose another with --embedder."
            )
        english = [role for role, model in used.items() if model.hub_name.endswith(ENGLISH_MODELS)]
        for role in english if self._cause and not self._foreign else ():
            warnings.append(
                f"{self._cause}, but {used[role].model} knows English alone. {MENDS[role.partition(':')[0]]}"
            )
        for role, model in used.items() if self._foreign else ():
            if model.revision is None or (model.is_local and self.settings.replay):
                continue
            if model.model not in self._unreadable:
                self._unreadable[model.model] = len(unreadable(self._foreign, _tokenizer(model.model, model.revision)))
            if count := self._unreadable[model.model]:
                cause = f"{model.model} does not know the script of {count} of the {self._total} texts examined."
                if count >= UNREADABLE_SHARE * self._total:
                    raise InputError(f"{cause} {MENDS[role.partition(':')[0]]}")
                warnings.append(f"{cause} It can only guess at those.")
        return warnings


def _other_languages(texts: Sequence[str]) -> Counter[str]:
    """The number of texts that are clearly in each language but English, by its ISO code."""
    rankings = map(_language_identifier().rank, texts)
    clear = (odds for odds in rankings if odds[0][1] > LEAST_ODDS_AGAINST_ENGLISH * dict(odds)["en"])
    return Counter(odds[0][0] for odds in clear if odds[0][0] != "zxx")  # which stands for no language


@cache
def _language_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _tokenizer(name: str, revision: str) -> Any:
    from transformers import AutoTokenizer

    checkpoint = find_checkpoint(name, revision)
    if checkpoint.config.get("model_type") in (None, "model2vec"):
        return transformers_tokenizer(checkpoint.load_sentence_transformer(device="cpu"))
    return checkpoint.load(AutoTokenizer)
