"""Every built-in method, with parameters that fit in seconds."""

from cbmbench import plugins
from cbmbench.workspace.user_methods import method_class

QUICK = {
    "anchorcbm": {"clusters": 3, "rounds": 1, "epochs": 1},
    "hypothesaes": {"n_concepts": 3, "candidates": 2},
    "structcbm": {"min_prototypes": 1, "max_prototype_proposals": 1, "max_discriminative_proposals": 1}
    | {"prototypes_per_proposal": 1, "rewrites": 1, "epochs": 1, "neighbors": 1},
    "tbm": {"rounds": 2},
    "sparsecbm": {"n_concepts": 2, "pruning_steps": 1, "fisher_batches": 1},
    "setfit": {"iterations": 1},
    "ctcbm": {"bottleneck_epochs": 1, "max_topic_concepts": 3, "strategy": "projection"},
    "c3m": {"n_concepts": 2},
    "cbllm": {"n_concepts": 3},
}
BUILT_IN = [offer.name for offer in plugins.offers("method") if offer.target.startswith("cbmbench_methods")]


def quick_params(name, tiny_bert):
    has_backbone = "backbone" in method_class(name).params_type.model_fields
    return QUICK.get(name, {}) | ({"backbone": tiny_bert, "epochs": 1, "min_steps": 2} if has_backbone else {})
