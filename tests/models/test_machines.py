"""Other machines and networks, on stand-ins of the same shape."""

import logging
import socket
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from transformers import AutoModel

import cbmbench
from cbmbench.models import runtime
from cbmbench.models.hosted import providers
from cbmbench.models.local import backend, int8
from cbmbench_methods.setfit_baseline import SetFit, SetFitParams
from cbmbench_methods.toolkit import LinearHead
from conftest import SMALL_EMBEDDER, demo_task, direct


@pytest.fixture
def fresh_choices():
    runtime.choose_device.cache_clear()
    yield
    runtime.choose_device.cache_clear()
    runtime.choose_precision.cache_clear()


@pytest.mark.parametrize(("engines", "layer"), [(["onednn"], int8.Int8Linear), (["fbgemm"], int8.FbgemmLinear)])
def test_without_vnni_fbgemm_is_taken_only_where_torch_has_it(engines, layer, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.backends, "quantized", SimpleNamespace(supported_engines=engines))
    assert int8.int8_layer(writes=True) is layer


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose torch cannot run on a GPU")
def test_a_gpu_that_torch_has_no_kernels_for_is_not_taken(fresh_choices, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert runtime.choose_device("auto") == "cpu" and "cannot run on the GPU" in caplog.text


def test_apples_gpus_take_half_precision(fresh_choices, monkeypatch):
    monkeypatch.setattr(runtime, "_computes", lambda device: True)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: major <= 14)
    assert runtime.choose_precision("auto", "mps") == "bf16"


@pytest.mark.parametrize(("free_bytes", "unloads"), [(10**11, 0), (10**8, 1)])
def test_a_backbone_that_needs_the_memory_unloads_the_llms_and_says_so(
    free_bytes, unloads, tiny_bert, make_context, monkeypatch, caplog
):
    unloaded = []
    monkeypatch.setattr(backend, "_free_bytes", lambda device: free_bytes)
    monkeypatch.setattr(backend, "unload_language_models", lambda: unloaded.append(True))
    with caplog.at_level(logging.WARNING):
        make_context().checkpoint(tiny_bert).load(AutoModel)
    assert (len(unloaded), caplog.text.count(f"Training {tiny_bert} needs about 0.2 GB")) == (unloads, unloads)


def test_setfit_keeps_the_device_and_the_batch_on_a_machine_with_four_gpus(make_context, monkeypatch):
    from setfit import trainer

    seen = []
    context = make_context(device="cpu")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(trainer.BCSentenceTransformersTrainer, "train", lambda self, **_: seen.append(self.args))
    SetFit(SetFitParams(iterations=1)).fit(demo_task(2), context)
    assert [(args.use_cpu, args.device.type, args.train_batch_size) for args in seen] == [(True, "cpu", 16)]


def test_the_linear_head_uses_nothing_that_scikit_learn_deprecates():
    features, targets = np.eye(4), np.array([0, 0, 1, 1])
    with warnings.catch_warnings(action="error", category=FutureWarning):
        weak, strong = (np.abs(LinearHead.fit(features, targets, c).weights).sum() for c in (10, 0.1))
    assert weak > 10 * strong


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_a_server_on_this_machine_is_reached_past_any_proxy(variable, cli, hosted, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scheme = "socks5" if variable == "ALL_PROXY" else "http"
        monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert cli(*direct(3, hosted)).code == 0


def test_a_proxys_refusal_is_not_blamed_on_the_key(cli, hosted, server, monkeypatch):
    monkeypatch.setattr(providers, "_is_loopback", lambda url: False)  # the scripted server is the proxy too
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    monkeypatch.setenv("https_proxy", server.url.removesuffix("/v1").replace("http", "socks5"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    server.fault = lambda number, body: "proxy"
    done = cli(*direct(3, hosted))
    assert done.code == 2 and "The proxy does not pass" in done.err and "API key" not in done.err


def test_the_classifier_follows_scikit_learns_conventions(hosted):
    task = demo_task(6)
    texts, labels = [*task.texts, " "], [*task.labels, task.labels[0]]
    concepts = cbmbench.Classifier("anchorcbm", options=hosted).set_output(transform="pandas")
    pipeline = make_pipeline(concepts, LogisticRegression()).fit(pd.Series(texts), labels)
    assert list(pipeline[-1].feature_names_in_) == list(concepts.get_feature_names_out())
    assert get_tags(concepts).input_tags.string

    probe = cbmbench.Classifier("probe", options={"embedder": SMALL_EMBEDDER})
    assert not hasattr(probe, "fit_transform")
    assert np.isfinite(cross_val_score(probe, texts, labels, cv=2, scoring="f1_macro", error_score="raise")).all()
    weights = [label != task.classes[0] for label in labels]
    assert list(probe.fit(texts, labels, sample_weight=weights).classes_) == sorted(task.classes[1:])
    assert probe.predict_proba(["", texts[0]]).shape == (2, 2)
    with pytest.raises(ValueError, match="whole numbers"):
        probe.fit(texts, labels, sample_weight=[0.5] * len(texts))
