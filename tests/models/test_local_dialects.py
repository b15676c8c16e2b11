"""Local models of many architectures, templates and kinds compute what their own libraries compute."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding

import cbmbench
from cbmbench import Request
from cbmbench.models.backend import KeyedRequest
from cbmbench.models.checkpoints import find_checkpoint
from cbmbench.models.embedder import missing_prompt
from cbmbench.models.local import engines, shortcuts
from cbmbench.models.local.decoder import Decoder
from cbmbench.models.local.engine import Engine, Job
from cbmbench.models.local.shortcuts import streamline
from conftest import SMALL_EMBEDDER
from quick_methods import QUICK

SIZES = {"vocab_size": 97, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
IN_THE_ENGINE = {name: {} for name in engines.ARCHITECTURES} | {
    "mistral": {"sliding_window": 16},
    "phi3": {"sliding_window": 16},
    "gemma3_text": {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
    "smollm3": {"no_rope_layer_interval": 2},
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 16},
    "qwen3_moe": EXPERTS,
}
LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
PLAIN = {
    "lfm2": {"full_attn_idxs": [1]},
    "gpt_oss": {"num_local_experts": 2, "num_experts_per_tok": 2},
    "phi3": {"rope_parameters": LONGROPE, "original_max_position_embeddings": 50, "max_position_embeddings": 200},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64},
    "falcon_mamba": {},
    "jamba": EXPERTS | {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "deepseek_v3": LATENT | {"num_key_value_heads": 4},
    **{name: {} for name in ("phimoe", "diffllama", "bloom", "stablelm", "nemotron", "mpt", "gpt2")},
}


def tiny(architecture, settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SIZES | settings)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


@pytest.mark.parametrize(
    ("architecture", "settings", "kind"),
    [(*pair, Engine) for pair in IN_THE_ENGINE.items()] + [(*pair, engines.PlainEngine) for pair in PLAIN.items()],
    ids=[*IN_THE_ENGINE, *(f"plain {name}" for name in PLAIN)],
)
def test_every_architecture_gives_the_logits_of_its_own_forward_pass(architecture, settings, kind):
    reference, engine = (
        tiny(architecture, settings),
        engines.choose_engine(tiny(architecture, settings), "fp32", "tiny"),
    )
    assert type(engine) is kind
    stem, seen = np.random.default_rng(0).integers(3, 97, size=90).tolist(), []

    def job_for(prompt):
        sequence = list(prompt)

        def advance(logits):
            seen.append((list(sequence), logits))
            new = [5, 2] if len(sequence) < len(prompt) + 4 else []
            sequence.extend(new)
            return new

        return Job(prompt, 6, advance)

    list(engine.run([job_for(stem[:length] + [7]) for length in (4, 30, 90)]))
    assert len(seen) == 9
    for sequence, logits in seen:
        with torch.no_grad():
            torch.testing.assert_close(logits, reference(torch.tensor([sequence])).logits[0, -1], atol=5e-3, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("architecture", ["lfm2", "bloom", "stablelm"])
def test_the_check_at_load_catches_an_architecture_that_the_engine_gets_wrong(architecture, precision, monkeypatch):
    monkeypatch.setattr(engines, "ARCHITECTURES", [architecture])
    assert isinstance(
        engines.choose_engine(tiny(architecture, PLAIN[architecture]), precision, "tiny"), engines.PlainEngine
    )


TURNS = "{% for m in messages %}{{ m.role }} {{ m.content }}<end_of_turn>{% endfor %}"


def chat_model(template, architecture="llama"):
    """It always wants to end its turn, and else to write ' error'."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    core = Tokenizer(
        models.BPE({token: at for at, token in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<eos>", chat_template=template)
    tokenizer.add_tokens(["<end_of_turn>"], special_tokens=True)
    tokenizer.save_pretrained("chat")
    tiny(architecture, {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}).save_pretrained("chat")
    return Decoder(find_checkpoint("chat"), "fp32", "cpu")


@pytest.mark.parametrize(
    ("extra", "end"),
    [
        ("{% if enable_thinking is false %}<think></think>{% endif %}", "<think></think>"),
        ("<think>", "<think>\n</think>\n\n"),
        ("{{ date_string if date_string is defined else strftime_now('%d %b %Y') }}", "26 Jul 2024"),
        ("{{ strftime_now('%d %B %Y') }}", "26 July 2024"),
    ],
)
def test_a_template_neither_thinks_nor_knows_the_date(extra, end):
    decoder = chat_model(TURNS + extra)
    assert decoder.tokenizer.decode(decoder.encode(Request("Hello"))).endswith(end)


@pytest.mark.parametrize("architecture", ["llama", "stablelm"])
def test_the_grammar_lets_a_model_end_with_its_own_token(architecture):
    decoder = chat_model(TURNS, architecture)
    wanted = torch.zeros(len(decoder.tokenizer))
    wanted[decoder.tokenizer.encode(" ")] = 1000
    wanted[decoder.tokenizer.encode("<end_of_turn>")] = 2000
    decoder.engine._model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + wanted)
    request = Request("Which?", choices=["billing", "billing error"], max_tokens=20)
    ((_, completion),) = decoder.generate([KeyedRequest("0" * 32, request)])
    assert (completion.text, completion.finish) == ("billing", "stop")


@pytest.mark.parametrize("labels", [["contradiction", "entailment", "neutral"], ["not_entailment", "entailment"]])
def test_an_nli_model_scores_as_in_transformers(labels, make_context, tiny_bert):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_bert, id2label=dict(enumerate(labels)))
    model.classifier.weight.data *= 100
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    model.save_pretrained("nli"), tokenizer.save_pretrained("nli")
    texts = ["Late.", "The parcel came three days late, and was wet."]
    for (text, concept), score in (
        make_context(annotator="local:nli").annotator.scores([(texts, ["A delay."])], "s").items()
    ):
        logits = model.eval()(**tokenizer(text, concept, return_tensors="pt")).logits[0]
        expected = logits[[1, 2, 0]] if len(labels) == 3 else logits[1:] - logits[:1]
        assert score == pytest.approx(expected.tolist(), abs=0.02)


@pytest.mark.parametrize("length", [5, 16, 40])
@pytest.mark.parametrize("buckets", [16, -1])
def test_deberta_gives_the_same_logits_from_the_near_distances(length, buckets):
    torch.manual_seed(0)
    sizes = {
        "vocab_size": 50,
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    positions = {"relative_attention": True, "position_buckets": buckets, "pos_att_type": ["p2c", "c2p"]}
    config = transformers.DebertaV2Config(**sizes, **positions, pooler_hidden_size=16, initializer_range=0.5)
    model, tokens = transformers.DebertaV2ForSequenceClassification(config).eval(), torch.randint(1, 50, (3, length))
    expected = model(tokens).logits
    streamline(model)
    model(tokens[:, :2])  # a shorter text must leave nothing behind
    assert torch.allclose(model(tokens).logits, expected, atol=1e-5)


@pytest.mark.slow
def test_a_copy_of_flan_t5_base_keeps_its_threshold(make_context):
    groups = [
        (["The striker scored twice.", "Shares fell."], ["Sport.", "Money.", "Bad news.", "A team wins a match."])
    ]
    original = make_context(annotator="local:google/flan-t5-base").annotator
    assert any(-1.5 < score < 0 for (score,) in original.scores(groups, "step").values())
    shutil.copytree(find_checkpoint("google/flan-t5-base").folder, "copy")
    copied = make_context(annotator="local:copy").annotator
    assert copied.annotate(groups, "step")[0].tolist() == original.annotate(groups, "step")[0].tolist()
    shutil.rmtree("copy")


@pytest.mark.parametrize("default", [None, "query"])
@pytest.mark.parametrize("method", ["structcbm", "anchorcbm", pytest.param("setfit", marks=pytest.mark.slow)])
def test_an_embedders_prompt_is_used_in_tuning_and_in_prediction(method, default, hosted, tiny_bert, monkeypatch):
    SentenceTransformer(tiny_bert, prompts={"query": "query: "}, default_prompt_name=default).save("prompted")
    read, forward = [], SentenceTransformer.forward

    def watched(self, features, **options):
        read.extend(self.tokenizer.batch_decode(features["input_ids"], skip_special_tokens=True))
        return forward(self, features, **options)

    monkeypatch.setattr(SentenceTransformer, "forward", watched)
    options = hosted | {"embedder": "prompted", "datasets": "demo", "shots": 2, "test_size": 3, "concept_sample": 0}
    assert cbmbench.run(methods=[{"method": method, "params": QUICK[method]}], **options).cells[0]["reason"] is None
    assert {text.replace(" ", "").count("query:") for text in read} == {1}


@pytest.mark.parametrize(
    ("name", "prompt"), [("e5-small-v2", "query: "), ("multilingual-e5-large-instruct", None), ("mine", None)]
)
def test_e5_gets_the_prompt_that_its_files_do_not_state(name, prompt, tiny_bert):
    shutil.copytree(tiny_bert, name)
    assert missing_prompt(find_checkpoint(name)) == prompt


def test_a_static_embedder_predicts_and_is_tuned(hosted):
    source = find_checkpoint(SMALL_EMBEDDER)
    weights = source.load(transformers.AutoModel).get_input_embeddings().weight.detach()
    module = StaticEmbedding(source.load(transformers.AutoTokenizer), embedding_weights=weights)
    SentenceTransformer(modules=[module]).save("static")
    methods = ["probe", {"method": "anchorcbm", "params": QUICK["anchorcbm"]}]
    run = cbmbench.run(methods=methods, datasets="demo", concept_sample=0, **hosted | {"embedder": "static"})
    assert [(cell["reason"], cell["accuracy"] > 0.5) for cell in run.cells] == [(None, True)] * 2
    assert json.loads(Path("static/modules.json").read_text())[0]["type"].endswith("StaticEmbedding")


@pytest.mark.parametrize("name", ["google/flan-t5-small", "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"])
def test_shortcuts_that_change_the_logits_are_not_taken(name, monkeypatch):
    config = transformers.AutoConfig.from_pretrained(find_checkpoint(name).folder)
    loader = (
        transformers.AutoModelForSeq2SeqLM
        if config.is_encoder_decoder
        else transformers.AutoModelForSequenceClassification
    )
    with torch.device("meta"):
        model = loader.from_config(config)
    assert shortcuts.shortcuts_hold(model)
    monkeypatch.setattr(shortcuts._OneQueryAttention, "forward", lambda self, state, **_: (state, None, None))
    monkeypatch.setattr(shortcuts, "_use_near_distances", lambda attention: setattr(attention, "pos_att_type", ["c2p"]))
    assert not shortcuts.shortcuts_hold(model)


def test_a_prompt_for_web_search_is_not_put_before_texts():
    settings = {"prompts": {"query": "Instruct: Given a web search query, retrieve passages.\nQuery:", "document": ""}}
    found = SimpleNamespace(embedder_settings=lambda: settings, folder=Path(), name="Qwen3-Embedding", on_hub=True)
    assert missing_prompt(found) is None
    settings["prompts"]["query"] = "query: "
    assert missing_prompt(found) == "query: "
