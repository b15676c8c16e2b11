"""Helpers that keep a concept method short. Only the names in `__all__` are public."""

from cbmbench_methods.toolkit.libraries import (
    CopyDetector,
    given_class_concepts,
    given_concepts,
    proposed_concepts,
    with_unique_names,
)
from cbmbench_methods.toolkit.linear import LinearBottleneck, LinearHead, presence_levels
from cbmbench_methods.toolkit.prompting import fit_shots, fit_texts, prompt_file
from cbmbench_methods.toolkit.proposals import proposal_request
from cbmbench_methods.toolkit.schemas import concept_list

__all__ = [
    "CopyDetector",
    "LinearBottleneck",
    "LinearHead",
    "concept_list",
    "fit_shots",
    "fit_texts",
    "given_class_concepts",
    "given_concepts",
    "presence_levels",
    "prompt_file",
    "proposal_request",
    "proposed_concepts",
    "with_unique_names",
]
