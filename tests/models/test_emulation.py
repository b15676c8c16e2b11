import pytest
import torch

from cbmbench.models import runtime


@pytest.fixture
def without_bf16(monkeypatch):
    monkeypatch.setattr(runtime, "has_native_bf16", lambda device: False)
    runtime._replace_kernels.cache_clear()
    yield
    runtime._replace_kernels.cache_clear()


def attention_and_gradient(dtype):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(32, 32).to(dtype), torch.randn(2, 3, 9, 32).to(dtype)
    hidden = layer(inputs)
    mask = torch.zeros(9, 9, dtype=dtype).index_fill(1, torch.tensor([7, 8]), -torch.inf)
    output = torch.nn.functional.scaled_dot_product_attention(hidden, inputs, hidden, mask) @ hidden.mT
    output.square().mean().backward()
    return output.detach(), layer.weight.grad


def test_emulated_bf16_agrees_with_torchs_own_and_leaves_fp32_alone(without_bf16):
    native, exact = attention_and_gradient(torch.bfloat16), attention_and_gradient(torch.float32)
    assert not runtime.emulate_if_needed("fp32", "cpu")
    assert runtime.emulate_if_needed("bf16", "cpu")
    for emulated, expected in zip(attention_and_gradient(torch.bfloat16), native, strict=True):
        assert emulated.dtype == torch.bfloat16
        assert (emulated - expected).norm() < 0.02 * expected.norm()
    assert all(map(torch.equal, attention_and_gradient(torch.float32), exact))


def test_emulated_products_are_multiplied_in_fp32(without_bf16):
    factor = torch.ones(4, 4, dtype=torch.bfloat16)

    def conversions():
        with torch.profiler.profile() as profile:
            factor @ factor
        return sum(event.name == "aten::_to_copy" for event in profile.events())

    assert conversions() == 0
    runtime.emulate_if_needed("bf16", "cpu")
    assert conversions() == 3  # two factors and the result
