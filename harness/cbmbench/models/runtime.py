"""Choose the device, the precision and the batches for models that run in this process."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

from cbmbench.errors import InputError

log = logging.getLogger(__name__)

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", ATTENTION, f"{ATTENTION}_backward")

TOKENS_PER_BATCH = 2048
# Those whose accuracy and agreement with people were measured in int8, and held. See benchmarks/README.md.
SOUND_IN_INT8 = (
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "google/flan-t5-large",
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
)


@cache
def choose_device(asked: str) -> str:
    import torch

    if asked != "auto":
        if not _computes(asked):
            raise InputError(f"The device '{asked}' is not available. Use --device auto, cpu, cuda or mps.")
        return asked
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if _computes(found):
        return found
    log.warning("This build of torch cannot run on the GPU, so the CPU is used. Install one that supports the GPU.")
    return "cpu"


def _computes(device: str) -> bool:
    """torch calls a GPU available even if it has no kernels for it."""
    import torch

    try:
        return torch.ones(1, device=device).add(1).item() == 2
    except (RuntimeError, AssertionError, ImportError):
        return False


@cache
def choose_precision(asked: str, device: str) -> str:
    """bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if asked == "int8" and not has_native_int8(choose_device(device)):
        raise InputError("int8 needs --device cpu, and an x86 processor with AVX2. Give --precision auto.")
    if asked != "auto":
        return asked
    return "bf16" if has_native_bf16(choose_device(device)) else "fp32"


def language_model_precision(asked: str, device: str, model: str) -> str:
    if asked == "auto" and model in SOUND_IN_INT8 and has_native_int8(choose_device(device)):
        return "int8"
    return choose_precision(asked, device)


def has_native_bf16(device: str) -> bool:
    import torch

    if device.startswith("cuda"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_native_int8(device: str) -> bool:
    import torch

    return device == "cpu" and torch.cpu._is_avx2_supported()


def torch_dtype(precision: str) -> Any:
    import torch

    return torch.bfloat16 if precision == "bf16" else torch.float32


def emulate_if_needed(precision: str, device: str) -> bool:
    """Say whether it is needed. From then on it holds for the whole process, and changes no other precision."""
    needed = precision == "bf16" and choose_device(device) == "cpu" and not has_native_bf16("cpu")
    if needed:
        _replace_kernels()
    return needed


@cache
def _replace_kernels() -> object:
    """torch keeps the replacements for as long as the returned library lives."""
    import torch

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that kernels are replaced
        for name in PRODUCTS:
            kernel = torch.library.get_kernel(f"aten::{name}", "CPU")
            library.impl(name, partial(_widened, kernel, name), "CPU", with_keyset=True)
    return library


def _widened(kernel: Any, name: str, keys: Any, *arguments: Any, **options: Any) -> Any:
    import torch

    def wide(value: Any) -> Any:
        return value.float() if getattr(value, "dtype", None) == torch.bfloat16 else value

    if arguments[0].dtype != torch.bfloat16:
        return kernel.call_boxed(keys, *arguments, **options)
    result = kernel.call_boxed(keys, *map(wide, arguments), **{key: wide(value) for key, value in options.items()})
    if name == ATTENTION:  # its second result, the softmax's normaliser, is always fp32
        return result[0].bfloat16(), result[1]
    return result.bfloat16() if torch.is_tensor(result) else tuple(part.bfloat16() for part in result)


def batches_by_length(
    lengths: Sequence[int], tokens: int = TOKENS_PER_BATCH, least_share: float = 0
) -> Iterator[list[int]]:
    """Yield lists of positions, longest texts first. No text is under `least_share` of its batch's longest."""
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        longest = lengths[batch[0]] if batch else 0
        if longest * (len(batch) + 1) > tokens or lengths[position] < least_share * longest:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch
