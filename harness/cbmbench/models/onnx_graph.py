"""Turn a BERT embedder's weights into an ONNX graph with 8-bit matrices.

It takes a moment and needs no torch, so a saved model keeps only its weights, and no stranger's graph is ever run.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from cbmbench.files import read_json
from cbmbench.models.checkpoints import Checkpoint

# Without VNNI, x86 processors add two products in 16 bits, which larger weights could overflow.
LARGEST_WEIGHT = 63
FUSED = "com.microsoft"


@dataclass(frozen=True)
class BertEmbedder:
    """The folder of a BERT with mean pooling, the `max_tokens` that it reads, and its default `prompt`."""

    folder: Path
    max_tokens: int
    prompt: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "BertEmbedder | None":
        """None for any other embedder."""
        config, folder = checkpoint.config, checkpoint.folder
        kind = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
        is_half = config.get("dtype", config.get("torch_dtype")) == "bfloat16"  # which numpy cannot read
        if kind != ("bert", "gelu", "absolute") or is_half:
            return None
        checkpoint.download_embedder()

        def settings(name: str) -> Any:
            return read_json(folder / name) if (folder / name).is_file() else {}

        modules = [module["type"].rpartition(".")[2] for module in settings("modules.json")]
        pooling, reader = settings("1_Pooling/config.json"), settings("sentence_bert_config.json")
        modes = [value if key == "pooling_mode" else key for key, value in pooling.items() if "mode" in key and value]
        if (
            modules not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
            or modes not in (["mean"], ["pooling_mode_mean_tokens"])
            or reader.get("do_lower_case")
            or not pooling.get("include_prompt", True)
            or not all((folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
        ):
            return None
        limit = reader.get("max_seq_length") or settings("tokenizer_config.json").get("model_max_length") or np.inf
        own = checkpoint.embedder_settings()
        prompt = (own.get("prompts") or {}).get(own.get("default_prompt_name"), "")
        return cls(folder, int(min(limit, config["max_position_embeddings"])), prompt)

    def graph(self) -> bytes:
        """From the `ids` of one text to the mean of its tokens' vectors."""
        from onnx import TensorProto, helper, numpy_helper

        config, stored = read_json(self.folder / "config.json"), load_file(self.folder / "model.safetensors")
        weights = {name.removeprefix("bert."): array.astype("f4", copy=False) for name, array in stored.items()}
        graph, nodes = helper.make_graph([], "embedder", [], []), list[Any]()

        def constant(array: np.ndarray) -> str:
            graph.initializer.append(numpy_helper.from_array(array, name := f"weights {len(graph.initializer)}"))
            return name

        def node(operator: str, *inputs: str, outputs: int = 1, domain: str = FUSED, **attributes: Any) -> list[str]:
            names = [f"{operator} {len(nodes)}.{number}" for number in range(outputs)]
            nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
            return names

        def affine(name: str) -> list[str]:
            return [constant(weights[f"{name}.{part}"]) for part in ("weight", "bias")]

        def linear(source: str, *names: str) -> str:
            matrix, bias = (
                np.concatenate([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")
            )
            scales = np.abs(matrix).max(axis=1).clip(1e-12) / LARGEST_WEIGHT
            rounded = np.rint(matrix / scales[:, None]).astype(np.int8).T
            return node("DynamicQuantizeMatMul", source, constant(rounded), constant(scales), "", constant(bias))[0]

        epsilon, kinds = {"epsilon": config["layer_norm_eps"]}, ("word", "position", "token_type")
        words, places, types = (weights[f"embeddings.{kind}_embeddings.weight"] for kind in kinds)
        tables = constant(words), constant(places + types[0]), "", *affine("embeddings.LayerNorm")
        hidden = node("EmbedLayerNormalization", "ids", "", *tables, outputs=2, **epsilon)[0]
        for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
            joined = linear(hidden, *(f"{layer}.attention.self.{part}" for part in ("query", "key", "value")))
            parts = node("Split", joined, outputs=3, domain="", axis=2)
            (attended,) = node("MultiHeadAttention", *parts, num_heads=config["num_attention_heads"])
            added = linear(attended, f"{layer}.attention.output.dense"), hidden
            (hidden,) = node(
                "SkipLayerNormalization", *added, *affine(f"{layer}.attention.output.LayerNorm"), **epsilon
            )
            (wide,) = node("Gelu", linear(hidden, f"{layer}.intermediate.dense"))
            added = linear(wide, f"{layer}.output.dense"), hidden
            (hidden,) = node("SkipLayerNormalization", *added, *affine(f"{layer}.output.LayerNorm"), **epsilon)
        (mean,) = node("ReduceMean", hidden, domain="", axes=[1], keepdims=0)
        graph.node.extend(nodes)
        graph.input.append(helper.make_tensor_value_info("ids", TensorProto.INT32, [1, "tokens"]))
        graph.output.append(helper.make_tensor_value_info(mean, TensorProto.FLOAT, [1, config["hidden_size"]]))
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())
