"""Patterns that keep a small local model to a short name or a single sentence."""

_PLAIN = r'[^\s\x00-\x1f"\\.{}<>*]'
_ABBREVIATION = r"\(?(([A-Za-z]|vs|etc|Mr|Mrs|Ms|Dr|St|Jr|Inc|Ltd|Corp)\.)+"
_DECIMAL = rf"{_PLAIN}{{0,8}}[0-9](\.[0-9]+)+"
_WORD = f"({_PLAIN}{{1,40}}|({_ABBREVIATION}|{_DECIMAL}){_PLAIN}{{0,16}})"
# The limits are far off, because a model that meets one runs its words together or stops in mid-sentence.
NAME_PATTERN = f"^({_WORD} ){{0,9}}{_WORD}$"
SENTENCE_PATTERN = rf"^({_WORD} ){{3,49}}{_WORD}\.$"
