"""The built-in methods, registered as any outside plugin is."""

from collections.abc import Callable

from cbmbench import hookimpl


@hookimpl
def register_methods(register: Callable[..., None]) -> None:
    register("structcbm", f"{__name__}.structcbm.method:StructCBM", "Prototypical and discriminative concepts")
    register("tbm", f"{__name__}.tbm.method:TBM", "Concepts grown from hard examples, measured by the annotator")
    register("sparsecbm", f"{__name__}.sparsecbm.method:SparseCBM", "One pruned subnetwork for each concept")
    register("llm-direct", f"{__name__}.llm_classifier.method:Direct", "The LLM classifies, without examples")
    register("llm-icl", f"{__name__}.llm_classifier.method:InContext", "The LLM classifies, shown the shots")
    register("setfit", f"{__name__}.setfit_baseline:SetFit", "Contrastive tuning of the embedder; an extra")
    register("probe", f"{__name__}.probe:Probe", "Logistic regression on frozen embeddings")
