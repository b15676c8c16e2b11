import copy
import json

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from cbmbench import InputError, Request
from cbmbench.errors import CbmbenchError, SpendLimitError
from cbmbench.models import tokens
from cbmbench.models.annotator import PAIR_PROMPT, verdict
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.local.engine import Engine, Job
from cbmbench.models.local.engines import IMPLEMENTATION
from cbmbench.models.local.loading import pack_weights
from cbmbench.models.local.scorers import cut_to_fit
from cbmbench.models.runtime import choose_device
from conftest import SMALL_ANNOTATOR, SMALL_LLM

SIZES = {"vocab_size": 97, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
ARCHITECTURES = {
    "llama": {},
    "gemma2": {"sliding_window": 16, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 8},
}
COLOUR = {"type": "object", "properties": {"colour": {"type": "string", "pattern": "^[a-z ]{3,30}$"}}}
COLOUR |= {"required": ["colour"], "additionalProperties": False}


def tiny_models(architecture):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SIZES, **ARCHITECTURES[architecture])
    reference = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    model = copy.deepcopy(reference).to(choose_device("auto"))
    model.set_attn_implementation(IMPLEMENTATION)
    return reference, pack_weights(model, "fp32")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("max_bytes", [None, 256 * 700])
def test_the_engine_gives_the_logits_of_a_plain_forward_pass(architecture, max_bytes):
    reference, model = tiny_models(architecture)
    random = np.random.default_rng(0)
    stem = random.integers(97, size=600).tolist()
    engine = Engine(model, max_bytes)
    seen = []

    def job_for(prompt):
        sequence = list(prompt)

        def advance(logits):
            seen.append((list(sequence), logits))
            new = random.integers(97, size=random.integers(1, 4)).tolist() if len(sequence) < len(prompt) + 4 else []
            sequence.extend(new)
            return new

        return Job(prompt, 8, advance)

    for _ in range(2):  # the second call borrows from the first
        prompts = [stem[:shared] + random.integers(97, size=5).tolist() for shared in (0, 3, 40, 40, 300, 600, 600)]
        assert len(list(engine.run([job_for(prompt) for prompt in [*prompts, prompts[-1]]]))) == 8
    for sequence, logits in seen:
        with torch.no_grad():
            torch.testing.assert_close(logits, reference(torch.tensor([sequence])).logits[0, -1], atol=2e-3, rtol=0)


def test_a_shared_prefix_is_read_once():
    engine = Engine(tiny_models("llama")[1])
    shots = [number % 90 for number in range(1000)]
    list(engine.run([Job([*shots, 1 + text % 90, text // 90, 5], 0, lambda logits: []) for text in range(200)]))
    assert engine.tokens_read <= 1000 + 200 * 3


def test_a_later_round_starts_with_the_prompts_still_in_memory():
    engine = Engine(tiny_models("llama")[1], max_bytes=256 * 2500)  # four of the five texts
    for question in range(3):
        list(engine.run([Job([*[text] * 600, 90 + question], 0, lambda logits: []) for text in range(5)]))
    assert engine.tokens_read <= (5 + 1 + 1) * 600 + 15


@pytest.mark.slow
def test_greedy_text_is_that_of_generate(make_context):
    checkpoint = find_checkpoint(SMALL_LLM.removeprefix("local:"))
    request = Request("Name a large animal.", system="Be brief.", max_tokens=40)
    tokenizer = checkpoint.load(transformers.AutoTokenizer)
    inputs = tokenizer.apply_chat_template(request.messages(), add_generation_prompt=True, return_tensors="pt")
    model = checkpoint.load(transformers.AutoModelForCausalLM, dtype=torch.float32)
    expected = model.generate(**inputs, max_new_tokens=40, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    context = make_context(llm=SMALL_LLM)
    context.llm.ask([request], "step")
    first = context.store.answers.get_many(context.usage.by_key)[next(iter(context.usage.by_key))]
    assert first["text"] == tokenizer.decode(expected, skip_special_tokens=True)
    assert first["tokens"][0] == inputs["input_ids"].shape[1]


@pytest.mark.slow
def test_samples_keep_the_schema_differ_and_ignore_their_batch(make_context):
    requests = [Request("Invent a colour.", schema=COLOUR, temperature=1.0, sample=number) for number in range(5)]
    together = make_context(llm=SMALL_LLM).llm.ask(requests, "step")
    assert [json.loads(answer.text) for answer in together] == [answer.data for answer in together]
    assert len({answer.data["colour"] for answer in together}) >= 3
    assert make_context(llm=SMALL_LLM, cache_dir="other").llm.ask(requests[3:4], "step") == together[3:4]


@pytest.mark.slow
def test_choices_are_the_only_answers(make_context):
    choices = ['a "b"', "配送", "1", "10"]
    requests = [Request("Say a word.", choices=choices, temperature=2.0, sample=number) for number in range(8)]
    assert {answer.text for answer in make_context(llm=SMALL_LLM).llm.ask(requests, "step")} <= set(choices)


@pytest.mark.slow
def test_max_calls_holds_for_the_embedded_llm(make_context):
    context = make_context(llm=SMALL_LLM, max_calls=2)
    with pytest.raises(SpendLimitError):
        context.llm.ask([Request(f"Say {number}.", choices=["a", "b"]) for number in range(5)], "step")
    assert len(context.store.answers) == 2


@pytest.mark.slow
def test_an_overflowing_prompt_is_refused_not_cut(make_context):
    with pytest.raises(CbmbenchError, match="overflow"):
        make_context(llm=SMALL_LLM).llm.ask([Request("word " * 9000)], "step")


@pytest.mark.parametrize("annotator", [SMALL_ANNOTATOR, SMALL_LLM])
@pytest.mark.slow
def test_annotator_scores_are_those_of_one_pass_a_pair(annotator, make_context):
    texts, concepts = (
        ["The striker scored twice.", "Shares fell after the bank cut its forecast."],
        ["Sport.", "Money."],
    )
    context = make_context(annotator=annotator)
    scores = context.annotator.scores([(texts, concepts)], "step")
    checkpoint = find_checkpoint(annotator.removeprefix("local:"))
    tokenizer = checkpoint.load(transformers.AutoTokenizer)
    loader = transformers.AutoModelForSeq2SeqLM if "t5" in annotator else transformers.AutoModelForCausalLM
    model = checkpoint.load(loader, dtype=torch.float32)
    for (text, concept), score in scores.items():
        prompt = PAIR_PROMPT.format(text=text, concept=concept)
        if tokenizer.chat_template:
            prompt = tokenizer.apply_chat_template(
                Request(prompt).messages(), add_generation_prompt=True, tokenize=False
            )
        inputs = tokenizer(prompt, return_tensors="pt")
        logits = model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True).logits[0][
            0
        ]
        yes, no = ([tokenizer.encode(word)[0] for word in forms] for forms in (("yes", "Yes"), ("no", "No")))
        assert score[0] == pytest.approx(float(logits[yes].logsumexp(0) - logits[no].logsumexp(0)), abs=0.02)
    assert [(charge.calls, charge.judgements) for charge in context.usage.by_key.values()] == [(0, 1)] * 4


def test_an_nli_model_gives_all_three_verdicts(make_context, tiny_bert):
    labels = {0: "CONTRADICTION", 1: "entailment", 2: "neutral"}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=labels)
    for favoured, expected in enumerate((-1, 1, 0)):
        model.classifier.bias.data = 100 * torch.eye(3)[favoured]
        model.save_pretrained(f"nli-{favoured}")
        transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(f"nli-{favoured}")
        annotator = make_context(annotator=f"local:nli-{favoured}").annotator
        assert annotator.annotate([(["A text."], ["A concept."])], "step")[0].tolist() == [[expected]]


def test_only_measured_models_have_a_lowered_margin():
    assert [verdict([-1.0], model) for model in ("google/flan-t5-base", "other")] == [1, 0]


def test_the_text_is_cut_and_never_the_question():
    kept, shortened = cut_to_fit("x" * 500, lambda text: list(f"{text} question?".encode()), 100)
    assert shortened
    assert 80 < len(kept) <= 100
    assert bytes(kept).endswith(b"x question?")


def test_a_download_is_announced_once(tmp_path, monkeypatch, caplog):
    repository, revision = tmp_path / "hub" / "models--made-up--unfetched", "a" * 40
    transformers.BertConfig().save_pretrained(repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    with caplog.at_level("INFO", "cbmbench"):
        assert find_checkpoint("made-up/unfetched") == find_checkpoint("made-up/unfetched", revision)
    assert caplog.text.count("is downloaded") == 1


def test_a_model_of_the_wrong_kind_is_refused(make_context, tiny_bert):
    with pytest.raises(InputError, match="not chat"):
        make_context(llm=SMALL_ANNOTATOR).require("llm")
    with pytest.raises(InputError, match="cannot run as a local"):
        make_context(llm=f"local:{tiny_bert}").require("llm")


@pytest.mark.parametrize(
    "text",
    [
        "Shares fell 3.25% on 12 May, Reuters said.",
        "配送が遅れています。",
        "Zustellverzögerung überprüfen",
        "A  B\n\n1 2",
    ],
)
def test_the_token_bounds_contain_a_real_count(text):
    real = len(find_checkpoint(SMALL_LLM.removeprefix("local:")).load(transformers.AutoTokenizer).encode(text * 5))
    assert len((text * 5).split()) <= real <= tokens.most_tokens(text * 5)
    assert tokens.most_tokens(tokens.shorten(text * 5, 10)) <= 10
