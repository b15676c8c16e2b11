"""Local language models in 8-bit integers."""

import pytest
import torch

from cbmbench import InputError
from cbmbench.models.local.int8 import Int8Linear
from cbmbench.models.runtime import choose_precision, has_native_int8
from conftest import demo_task

needs_avx2 = pytest.mark.skipif(not has_native_int8("cpu"), reason="needs a processor with AVX2")


@needs_avx2
@pytest.mark.parametrize("width", [64, 72, 100])
def test_a_product_is_close_even_beside_a_huge_channel_and_does_not_depend_on_the_batch(width):
    torch.manual_seed(width)
    linear, inputs = torch.nn.Linear(width, 130), torch.randn(3, 5, width)
    inputs[0, :, 0] *= 100
    with torch.inference_mode():
        exact, found = linear(inputs), Int8Linear(linear)(inputs)
        assert ((found - exact).norm(dim=-1) < 0.03 * exact.norm(dim=-1)).all()
        assert Int8Linear(linear)(inputs[1, 2:3]) == pytest.approx(found[1, 2:3], abs=1e-5)


@needs_avx2
def test_the_largest_products_do_not_overflow():
    linear = torch.nn.Linear(64, 64, bias=False)
    with torch.inference_mode():
        inputs = torch.eye(64)[[0]] + torch.eye(64)[[32]]  # rotated, every channel is at the largest level
        linear.weight[:] = inputs
        assert Int8Linear(linear)(inputs) == pytest.approx(linear(inputs), rel=1e-4)


@needs_avx2
def test_int8_is_for_language_models_and_has_answers_of_its_own(make_context):
    group = demo_task(2).texts, ["A parcel is late.", "It is about money."]
    exact, rounded = (make_context(annotator="local:google/flan-t5-base", precision=name) for name in ("fp32", "int8"))
    wanted, found = (context.annotator.margins([group], "step")[0] for context in (exact, rounded))
    assert 0 < abs(found - wanted).mean() < 0.2 * wanted.std()
    assert (rounded.precision, rounded.models.identity("embedder").precision) == ("fp32", "fp32")


def test_int8_is_refused_on_a_processor_without_its_kernels(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx2_supported", lambda: False)
    with pytest.raises(InputError, match="AVX2"):
        choose_precision.__wrapped__("int8", "cpu")
