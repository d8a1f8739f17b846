"""The small words that can be left out of a step, and the places where they cannot."""

from collections.abc import Sequence

from stepsmith.english import vocabulary as vocab

# After one of these, a new clause begins.
_CLAUSE_OPENERS = vocab.VERIFYING | {"and", "that", "then", "now", "please", "finally", "if"}
# Before one of these, a small word is the object of its verb: "Press a to start", "Keep still for".
_CLOSERS = (vocab.RELATIONS | {"until", "while"}) - {"is", "has", "not"}
_STATES = frozenset("on in at above below under over between".split())
_ARTICLES = frozenset({"a", "an", "the"})


def is_filler(words: Sequence[str], keys: Sequence[str], place: int) -> bool:
    """`words` are a step's terms as written, and `keys` are their standard forms."""
    word, key = words[place], keys[place]
    if key not in vocab.FILLERS or place == len(keys) - 1:
        return False
    before, after = keys[place - 1] if place else "", keys[place + 1]
    opens_clause = not before or before in _CLAUSE_OPENERS
    # A capital in the middle of a sentence marks a name: "Press A", "Click Sync Now twice".
    is_in_capitals = not any(other.isalpha() and other.islower() for other in words)
    if place and word[0].isupper() and key != "i" and (key == "a" or not is_in_capitals):
        return False
    if key in _ARTICLES or key == "that":
        return key == "the" or opens_clause or after not in _CLOSERS - {"on"}
    if key in vocab.CLAUSE_FILLERS and opens_clause:
        return True
    # "Is still running" states what "is running" does, but "Also select B" is not "Select B".
    verifies = not (vocab.VERIFYING | vocab.OBLIGING).isdisjoint(keys[:place])
    is_adverb = before not in _ARTICLES | _CLOSERS and after not in _CLOSERS - _STATES
    return key in vocab.STATE_FILLERS and verifies and is_adverb
