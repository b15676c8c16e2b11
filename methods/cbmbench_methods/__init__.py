"""The built-in methods, registered as any outside plugin is."""

from collections.abc import Callable

from cbmbench import hookimpl


@hookimpl
def register_methods(register: Callable[..., None]) -> None:
    register("anchorcbm", f"{__name__}.anchorcbm.method:AnchorCBM", "Concepts found in the texts, with quoted evidence")
    register("structcbm", f"{__name__}.structcbm.method:StructCBM", "Prototypical and discriminative concepts")
    register("ctcbm", f"{__name__}.ctcbm.method:CTCBM", "A small, complete bottleneck over a black box")
    register("c3m", f"{__name__}.c3m:C3M", "A bottleneck over a whole bank of model-labelled concepts")
    register("cbllm", f"{__name__}.cbllm:CBLLM", "Concepts scored by embedding similarity, with a sparse classifier")
    register("finetune", f"{__name__}.finetune:FineTune", "Any backbone, fine-tuned; BERT-base by default")
    register("roberta", f"{__name__}.finetune:Roberta", "RoBERTa-base, fine-tuned")
    register("distilbert", f"{__name__}.finetune:DistilBert", "DistilBERT, fine-tuned")
    register("tbm", f"{__name__}.tbm.method:TBM", "Concepts grown from hard examples, measured by the annotator")
    register("sparsecbm", f"{__name__}.sparsecbm.method:SparseCBM", "One pruned subnetwork for each concept")
    register("hypothesaes", f"{__name__}.hypothesaes.method:HypotheSAEs", "Named features of a sparse autoencoder")
    register("llm-direct", f"{__name__}.llm_classifier.method:Direct", "The LLM classifies, without examples")
    register("llm-icl", f"{__name__}.llm_classifier.method:InContext", "The LLM classifies, shown the shots")
    register("setfit", f"{__name__}.setfit_baseline:SetFit", "Contrastive tuning of the embedder; an extra")
    register("tuned", f"{__name__}.tuned:Tuned", "The embedder, tuned on the classes; it can use unlabelled texts")
    register("probe", f"{__name__}.probe:Probe", "Logistic regression on frozen embeddings")
    register("class-names", f"{__name__}.trivial:ClassNames", "The class whose name is nearest the text; no shots")
    register("majority", f"{__name__}.trivial:Majority", "Always the commonest class of the train split")
