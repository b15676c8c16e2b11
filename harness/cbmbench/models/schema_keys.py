"""How a request's schema enters its cache key."""

from cbmbench.api.patterns import NAME_PATTERN, SENTENCE_PATTERN
from cbmbench.files import digest

# Stored keys name two grammars by the patterns that they replaced. The hashes tie each name to exactly one grammar.
_WORD = r'[^\s"\\.{}<>*]{1,24}'
_NAMES_IN_KEYS = {
    "f60e35422868ec1a812066241d38cf66": f"^({_WORD} ){{0,4}}{_WORD}$",
    "46ef932b74adabd3a921918615a83bb9": rf"^({_WORD} ){{3,27}}{_WORD}\.$",
}


def schema_in_key(schema: object, is_local: bool) -> str:
    """The schema as text, since the order of its properties is the order of the answer."""
    text = repr(schema)
    for name in _NAMES_IN_KEYS.values() if is_local else ():  # a hosted model is never sent a pattern
        text = text.replace(repr(name), repr(f"as given: {name}"))
    for pattern in (NAME_PATTERN, SENTENCE_PATTERN):
        text = text.replace(repr(pattern), repr(_NAMES_IN_KEYS.get(digest(pattern), pattern)))
    return text
