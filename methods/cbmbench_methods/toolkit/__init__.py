"""Helpers that keep a concept method short. Only the names in `__all__` are public."""

from cbmbench_methods.toolkit.libraries import (
    MAX_DESCRIPTION_CHARACTERS,
    MAX_NAME_CHARACTERS,
    CopyDetector,
    given_class_concepts,
    given_concepts,
    proposed_concepts,
    with_unique_names,
    words,
)
from cbmbench_methods.toolkit.linear import LinearBottleneck, LinearHead, presence_levels
from cbmbench_methods.toolkit.prompting import SHORTEST_SHOT_TOKENS, Groups, fit_shots, fit_texts, one_line, prompt_file
from cbmbench_methods.toolkit.proposals import LONG_NAMES, MAX_HINTS, proposal_request
from cbmbench_methods.toolkit.schemas import (
    LONG_DESCRIPTION,
    NAME,
    SENTENCE,
    TOKENS_PER_CONCEPT,
    TOKENS_PER_SENTENCE,
    array,
    concept_list,
    record,
)
from cbmbench_methods.toolkit.sentence_vectors import default_prompt, unit_vectors

__all__ = [
    "LONG_DESCRIPTION",
    "LONG_NAMES",
    "MAX_DESCRIPTION_CHARACTERS",
    "MAX_HINTS",
    "MAX_NAME_CHARACTERS",
    "NAME",
    "SENTENCE",
    "SHORTEST_SHOT_TOKENS",
    "TOKENS_PER_CONCEPT",
    "TOKENS_PER_SENTENCE",
    "CopyDetector",
    "Groups",
    "LinearBottleneck",
    "LinearHead",
    "array",
    "concept_list",
    "default_prompt",
    "fit_shots",
    "fit_texts",
    "given_class_concepts",
    "given_concepts",
    "one_line",
    "presence_levels",
    "prompt_file",
    "proposal_request",
    "proposed_concepts",
    "record",
    "unit_vectors",
    "with_unique_names",
    "words",
]
