"""Run a torch module in ONNX Runtime or OpenVINO. Each takes token ids and their mask, and gives one array."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import WORK

Forward = Callable[[np.ndarray, np.ndarray], np.ndarray]
INPUTS = ["input_ids", "attention_mask"]


def exported(name: str, precision: str, load: Callable[[], torch.nn.Module]) -> tuple[Path, Path]:
    """The model's files for the two runtimes. In int8 each uses its own dynamic quantisation."""
    import nncf
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    folder = WORK / name.replace("/", "--")
    whole, for_openvino = folder / "fp32.onnx", folder / f"{precision}.xml"
    for_onnxruntime = folder / f"{precision}.onnx"
    if not whole.exists():
        folder.mkdir(parents=True, exist_ok=True)
        ids, mask = torch.ones(2, 9, dtype=torch.long), torch.ones(2, 9, dtype=torch.long).tril(7)
        axes = {name: {0: "texts", 1: "tokens"} for name in INPUTS}
        torch.onnx.export(load().eval(), (ids, mask), str(whole), input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    if not for_onnxruntime.exists():
        quantize_dynamic(whole, for_onnxruntime, ["MatMul"], per_channel=True, use_external_data_format=True)
    if not for_openvino.exists():
        model = openvino.Core().read_model(whole)
        model = nncf.compress_weights(model) if precision == "int8" else model
        openvino.save_model(model, for_openvino, compress_to_fp16=False)
    return for_onnxruntime, for_openvino


def in_onnxruntime(file: Path) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, dict(zip(INPUTS, inputs, strict=True)))[0]


def in_openvino(file: Path) -> Forward:
    import openvino

    model = openvino.compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": torch.get_num_threads()})
    return lambda *inputs: model(list(inputs))[0]


RUNTIMES = {"ONNX Runtime": in_onnxruntime, "OpenVINO": in_openvino}
