"""bf16 on a processor without it, so that a run made elsewhere can be replayed or carried on.

There torch's own bf16 products are up to a hundred times slower than fp32's. Native ones add up in fp32 too, so
widening the factors and rounding the result gives the same numbers, but for the order of the additions.
"""

import warnings
from functools import cache, partial
from typing import Any

from cbmbench.hardware import choose_device, has_native_bf16

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", ATTENTION, f"{ATTENTION}_backward")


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
