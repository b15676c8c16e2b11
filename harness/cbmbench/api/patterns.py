"""Patterns that keep a small local model to a short name or a single sentence."""

_PLAIN = r'[^\s\x00-\x1f"\\.{}<>*]'
_ABBREVIATION = r"\(?(([A-Za-z]|vs|etc|Mr|Mrs|Ms|Dr|St|Jr|Inc|Ltd|Corp)\.)+"
_DECIMAL = rf"{_PLAIN}{{0,8}}[0-9](\.[0-9]+)+"
_WORD = f"({_PLAIN}{{1,40}}|({_ABBREVIATION}|{_DECIMAL}){_PLAIN}{{0,16}})"
# The limits are far off, because a model that meets one runs its words together or stops in mid-sentence.
NAME_PATTERN = f"^({_WORD} ){{0,9}}{_WORD}$"
SENTENCE_PATTERN = rf"^({_WORD} ){{3,49}}{_WORD}\.$"

# Version 1 of the cache names them so in its keys. With other keys, paid answers would be bought again.
_KEYED_WORD = r'[^\s"\\.{}<>*]{1,24}'
_IN_KEYS = {
    NAME_PATTERN: f"^({_KEYED_WORD} ){{0,4}}{_KEYED_WORD}$",
    SENTENCE_PATTERN: rf"^({_KEYED_WORD} ){{3,27}}{_KEYED_WORD}\.$",
}


def schema_in_key(schema: object) -> str:
    """As text, since the order of a schema's properties is the order of the answer."""
    text = repr(schema)
    for pattern, keyed in _IN_KEYS.items():
        text = text.replace(repr(pattern), repr(keyed))
    return text
