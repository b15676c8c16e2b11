"""Write a model as a folder that runs without cbmbench and without torch."""

import shutil
from dataclasses import replace
from pathlib import Path

from cbmbench.api.method import Exports
from cbmbench.errors import InputError
from cbmbench.files import compact_json, draft_folder, publish, write_text
from cbmbench.inference import standalone
from cbmbench.inference.saved_model import SavedModel
from cbmbench.metrics.concept_check import verdicts_of
from cbmbench.models import onnx_encoder
from cbmbench.models.embedder import bert_embedder

REQUIREMENTS = "numpy\nonnxruntime\ntokenizers\n"


def export_model(model: SavedModel, out: Path) -> None:
    if not isinstance(model.method, Exports):
        raise InputError(f"This model of {model.info.method} cannot be exported. Fit anchorcbm, tuned or probe.")
    if not model.settings.int8_embedder:
        raise InputError(
            "Only a model that was scored in int8 can be exported. Make one with 'cbmbench fit', without --precision "
            "and --device, and with the default --embedder or another BERT with mean pooling."
        )
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"--out {out} exists, and is not an empty folder. Give another name.")
    parts, identity = model.method.export(), model.info.models["embedder"]
    with model.session(quiet=True):  # refuses an embedder whose files have changed
        found = bert_embedder(replace(identity, model=str(parts.embedder), prompt=None) if parts.embedder else identity)
    verdicts = verdicts_of(model.info.checks, len(model.concepts))
    decision = {
        "classes": model.classes,
        # One that failed its check still counts, but is never given as a reason.
        "concepts": [None if v == "failed" else c.name for c, v in zip(model.concepts, verdicts, strict=True)],
        "heads": {name: [array.tolist() for array in arrays] for name, arrays in parts.heads.items()},
        "threshold": parts.threshold,
        "has_clauses": parts.clauses is not None,
        "max_tokens": found.max_tokens,
        "prompt": found.prompt,
    }
    copied = {"classify.py": standalone.__file__, "onnx_encoder.py": onnx_encoder.__file__, "clauses.py": parts.clauses}
    with draft_folder(out.resolve().parent) as draft:
        for name, source in (copied | {"tokenizer.json": found.folder / "tokenizer.json"}).items():
            if source:
                shutil.copyfile(source, draft / name)
        (draft / "embedder.onnx").write_bytes(found.graph())
        write_text(draft / "decision.json", compact_json(decision))
        write_text(draft / "requirements.txt", REQUIREMENTS)
        publish(draft, out.resolve())
