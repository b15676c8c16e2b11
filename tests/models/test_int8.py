"""Local language models in 8-bit integers."""

import pytest
import torch
import transformers

from cbmbench import InputError
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local.engine import Engine, Job
from cbmbench.models.local.engines import choose_engine, is_tested
from cbmbench.models.local.int8 import FbgemmLinear, InputQuantizer, Int8Linear
from cbmbench.models.local.loading import load_packed
from cbmbench.models.runtime import choose_device, choose_precision, has_native_int8
from conftest import SMALL_ANNOTATOR, demo_task

needs_avx2 = pytest.mark.skipif(not has_native_int8("cpu"), reason="needs a processor with AVX2")


def in_int8(linear):
    return Int8Linear(linear.weight, linear.bias, InputQuantizer())


@needs_avx2
@pytest.mark.parametrize("width", [64, 72, 100])
def test_a_product_is_close_even_beside_a_huge_channel_and_does_not_depend_on_the_batch(width):
    torch.manual_seed(width)
    linear, inputs = torch.nn.Linear(width, 130), torch.randn(3, 5, width)
    inputs[0, :, 0] *= 100
    with torch.inference_mode():
        exact, found = linear(inputs), in_int8(linear)(inputs)
        assert ((found - exact).norm(dim=-1) < 0.03 * exact.norm(dim=-1)).all()
        assert in_int8(linear)(inputs[1, 2:3]) == pytest.approx(found[1, 2:3], abs=1e-5)


@needs_avx2
@pytest.mark.parametrize("rows", [1, 5, 300])
def test_both_libraries_give_the_same_product_so_they_share_their_cached_answers(rows):
    torch.manual_seed(rows)
    linear, inputs = torch.nn.Linear(200, 130), torch.randn(rows, 200)
    with torch.inference_mode():
        other = FbgemmLinear(linear.weight, linear.bias, InputQuantizer())
        assert other(inputs) == pytest.approx(in_int8(linear)(inputs), rel=1e-6, abs=1e-6)


@needs_avx2
def test_the_largest_products_do_not_overflow():
    linear = torch.nn.Linear(64, 64, bias=False)
    with torch.inference_mode():
        inputs = torch.eye(64)[[0]] + torch.eye(64)[[32]]  # rotated, every channel is at the largest level
        linear.weight[:] = inputs
        assert in_int8(linear)(inputs) == pytest.approx(linear(inputs), rel=1e-4)


@needs_avx2
def test_int8_is_for_language_models_and_has_answers_of_its_own(make_context):
    group = demo_task(2).texts, ["A parcel is late.", "It is about money."]
    exact, rounded = (make_context(annotator="local:google/flan-t5-base", precision=name) for name in ("fp32", "int8"))
    wanted, found = (context.annotator.margins([group], "step")[0] for context in (exact, rounded))
    assert 0 < abs(found - wanted).mean() < 0.2 * wanted.std()
    assert (rounded.precision, rounded.models.identity("embedder").precision) == ("fp32", "fp32")


@needs_avx2
def test_int8_takes_the_cpu_although_there_is_a_gpu(make_context, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for cached in (choose_device, choose_precision):
        cached.cache_clear()
    context = make_context(annotator=SMALL_ANNOTATOR, precision="int8")
    assert (context.device, context.models.identity("annotator").precision) == ("cpu", "int8")


def test_int8_is_refused_on_a_processor_without_its_kernels(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx2_supported", lambda: False)
    with pytest.raises(InputError, match="AVX2"):
        choose_precision.__wrapped__("int8", "cpu")


@needs_avx2
@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_chat_model_stored_in_bf16_runs_in_the_engine_and_stays_close(architecture, tiny_bert):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16, "vocab_size": 97}
    config = transformers.AutoConfig.for_model(architecture, num_attention_heads=4, num_key_value_heads=2, **sizes)
    reference = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    reference.bfloat16().save_pretrained("chat")
    transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained("chat")
    loader, options = transformers.AutoModelForCausalLM, {"attn_implementation": "eager"}
    model = load_packed(find_checkpoint("chat"), loader, "int8", "cpu", is_tested, **options)
    engine, prompt, seen = choose_engine(model, "int8", "chat"), list(range(3, 60)), []
    assert type(engine) is Engine and not any(type(part) is torch.nn.Linear for part in model.modules())
    list(engine.run([Job(prompt, 2, lambda logits: seen.append(logits) or ([7] if len(seen) == 1 else []))]))
    expected = reference.float()(torch.tensor([[*prompt, 7]])).logits[0, -2:]
    assert 0 < (torch.stack(seen) - expected).norm() < 0.05 * expected.norm()


@needs_avx2
def test_auto_takes_int8_for_measured_models_unless_a_paid_question_follows_from_them(make_context, hosted):
    def precision(role, **options):
        return make_context(precision="auto", device="cpu", **options).models.identity(role).precision

    measured, usual = "local:google/flan-t5-large", choose_precision("auto", "cpu")
    assert precision("annotator", annotator=measured) == "int8"
    assert precision("annotator", annotator="local:google/flan-t5-base") == precision("embedder") == usual
    assert precision("annotator", **hosted | {"annotator": measured}) == usual
    assert precision("judge", **hosted | {"judge": measured}) == "int8"
