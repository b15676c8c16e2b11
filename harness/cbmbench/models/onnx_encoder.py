"""A sentence embedder in ONNX Runtime. Exports hold a copy of this file, so it imports nothing from cbmbench."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

CHARACTERS_A_TOKEN = 64  # at most; a tokenizer would split all of a long text before it cuts it


class OnnxEncoder:
    """Each text has a pass of its own. In a batch, the rounding of its activations would depend on the other texts."""

    def __init__(self, graph: bytes | Path, tokenizer: Path, max_tokens: int, prompt: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._prompt, self._most_characters = prompt, CHARACTERS_A_TOKEN * max_tokens

    def encode(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """The texts' unit vectors, and whether each text was cut."""
        encodings = self._tokenizer.encode_batch([self._prompt + text[: self._most_characters] for text in texts])
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with ThreadPoolExecutor(cores) as threads:
            vectors = np.concatenate(list(threads.map(self._vector, (encoding.ids for encoding in encodings))))
        is_cut = [
            bool(encoding.overflowing) or len(text) > self._most_characters
            for text, encoding in zip(texts, encodings, strict=True)
        ]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), is_cut

    def _vector(self, ids: list[int]) -> np.ndarray:
        return self._session.run(None, {"ids": np.array([ids], dtype=np.int32)})[0]
