"""Label texts with an exported model. It needs only numpy, onnxruntime and tokenizers.

python classify.py "A text." "Another one."     # or a text on each line of standard input

from classify import Classifier
Classifier().predict(["A text."])
"""

import json
import sys
import unicodedata
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent
PACKAGE = f"{__package__}." if __package__ else ""
TOP_CONCEPTS = 3


class Classifier:
    def __init__(self) -> None:
        self._model = model = json.loads((FOLDER / "decision.json").read_text(encoding="utf-8"))
        self._heads = {name: tuple(map(np.array, arrays)) for name, arrays in model["heads"].items()}
        files = FOLDER / "embedder.onnx", FOLDER / "tokenizer.json"
        self._encoder = import_module(f"{PACKAGE}onnx_encoder").OnnxEncoder(
            *files, model["max_tokens"], model["prompt"]
        )
        self._split = import_module(f"{PACKAGE}clauses").clauses_of if model["has_clauses"] else lambda text: [text]

    def predict(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        """For each text: its class as `predicted`, `decided_by`, its reasons as `concepts`, and their `evidence`."""
        passages = [self._split(unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n"))) for text in texts]
        if not passages:
            return []
        vectors = self._encoder.encode([part for parts in passages for part in parts])[0]
        return list(map(self._decide, passages, np.split(vectors, np.cumsum(list(map(len, passages)))[:-1])))

    def _decide(self, passages: Sequence[str], vectors: np.ndarray) -> dict[str, Any]:
        model = self._model
        if "detectors" in self._heads:
            logits = self._scores("detectors", vectors)
            present = np.where(logits.max(axis=0) > 0, 1 / (1 + np.exp(-logits.max(axis=0))), 0)
            scores = self._scores("head", present)
            best, rival = np.argsort(-scores, kind="stable")[:2]
            is_sure = scores[best] > 0 and 1 / np.exp(scores - scores[best]).sum() > model["threshold"]
            if is_sure or "fallback" not in self._heads:
                margins = present * (self._heads["head"][0][:, best] - self._heads["head"][0][:, rival])
                shown = [at for at in np.argsort(-margins, kind="stable") if margins[at] > 0 and model["concepts"][at]]
                reasons = [model["concepts"][at] for at in shown[:TOP_CONCEPTS]]
                evidence = passages[int(logits[:, shown[0]].argmax())] if shown else None
                return _row(model["classes"][best], "concepts", reasons, evidence)
        whole = vectors.sum(axis=0)
        return _row(
            model["classes"][self._scores("fallback", whole / np.linalg.norm(whole)).argmax()], "resemblance", []
        )

    def _scores(self, head: str, features: np.ndarray) -> np.ndarray:
        return features @ self._heads[head][0] + self._heads[head][1]


def _row(label: str, decided_by: str, concepts: list[str], evidence: str | None = None) -> dict[str, Any]:
    return {"predicted": label, "decided_by": decided_by, "concepts": concepts, "evidence": evidence}


if __name__ == "__main__":
    for row in Classifier().predict(sys.argv[1:] or sys.stdin.buffer.read().decode("utf-8-sig").splitlines()):
        print(json.dumps(row))
