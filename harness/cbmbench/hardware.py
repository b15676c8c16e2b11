"""Choose the device and the precision."""

from functools import cache
from typing import Any

from cbmbench.errors import InputError


@cache
def choose_device(asked: str) -> str:
    import torch

    if asked == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=asked)
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"The device '{asked}' is not available. Use --device auto, cpu, cuda or mps.") from None
    return asked


@cache
def choose_precision(asked: str, device: str) -> str:
    """bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if asked != "auto":
        return asked
    return "bf16" if has_native_bf16(choose_device(device)) else "fp32"


def has_native_bf16(device: str) -> bool:
    import torch

    if device.startswith("cuda"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def torch_dtype(precision: str) -> Any:
    import torch

    return torch.bfloat16 if precision == "bf16" else torch.float32
