"""Which names are those of secrets, and which values could be one."""

import re
from enum import IntEnum
from functools import lru_cache

# Every secret's name holds one of these, so a quick search for them finds the names to look at.
HINTS = ("pass", "pw", "psk", "secret", "token", "key", "cred", "auth", "bearer", "jwt")

_PASSWORDS = frozenset("password passwd passphrase passcode pwd psk secret".split())
_TOKENS = frozenset("token apikey authorization jwt".split())
_DOUBTFUL = frozenset("pass pw auth credential cred creds bearer".split())
_KINDS_OF_KEY = frozenset(
    """access account aes api app auth client encryption hmac licence license master private secret
    service signing ssh subscription wifi wpa""".split()
)
# A name that ends so tells of a secret and does not hold one: `token_url`, `PASSWORD_FIELD`.
_ABOUT = frozenset(
    """algorithm button dir endpoint env error field file format id input label lifetime locator
    message method name path pattern prefix prompt regex selector timeout type uri url var
    xpath""".split()
)
# A value made of these words alone stands in for a secret, and they occur all over a suite.
_STAND_INS = frozenset(
    """access admin another api bad bar basic baz bearer bytes dummy empty example fake false foo
    foobar incorrect int invalid key mock new none null old other pass passwd password pwd refresh
    secret some str test token true user wrong""".split()
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TEMPLATE = re.compile(
    r"\{[\w.\[\]'\"()!:]*\}|%[sd](?![A-Za-z\d])|%\(\w+\)|^\$[A-Z_]+$|^<.*>$|<secret[-:]"
)
_ADDRESS = re.compile(r"\w+://|[.~]*/[\w.-]+/|[a-z_]+(\.[a-z_]+)+$|/?\w*[?&]\w+=|-----")
_ERROR_CODE = re.compile(r"(?:[A-Z]+_)+(?:TOKEN|PASSWORD|SECRET|KEY)(?:_[A-Z]+)*")
_SENTENCE = re.compile(r"[A-Z][a-z]*( [a-z']+[,.!]?)+")
_NOT_IN_WORDS = re.compile(r"[\d!$%^*+]")
_SHORTEST = 4
_SHORTEST_RANDOM = 6


class Sign(IntEnum):
    """How strongly a name suggests that its value is a secret."""

    NONE = 0
    WEAK = 1
    """Only a value that looks random is taken for a secret: `first_pass`, `TOKEN_PROD`."""
    TOKEN = 2
    PASSWORD = 3


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


@lru_cache(maxsize=16384)
def sign_of(name: str) -> Sign:
    words = words_of(name)
    signs = [_sign_of_word(word, before) for before, word in zip(["", *words], words, strict=False)]
    # In `auth_provider` or `pass_count`, a doubtful word says no more than what the name is about.
    signs[:-1] = (sign if sign > Sign.WEAK else Sign.NONE for sign in signs[:-1])
    if not any(signs) or words[-1] in _ABOUT or name in ("PWD", "OLDPWD"):
        return Sign.NONE
    return signs[-1] or Sign.WEAK


def _sign_of_word(word: str, before: str) -> Sign:
    if word in _PASSWORDS or word.endswith(("password", "passwd")):
        return Sign.PASSWORD
    if word in _TOKENS or word.endswith("token") or (word == "key" and before in _KINDS_OF_KEY):
        return Sign.TOKEN
    singular = word.removesuffix("s")
    is_several = singular in _PASSWORDS | _TOKENS | _DOUBTFUL
    is_keys = singular == "key" and before in _KINDS_OF_KEY
    return Sign.WEAK if word in _DOUBTFUL or is_several or is_keys else Sign.NONE


def could_be_secret(value: str, sign: Sign) -> bool:
    if len(value) < _SHORTEST or _TEMPLATE.search(value) or _ADDRESS.match(value):
        return False
    if sign is Sign.WEAK:
        # A word and a number, such as "device1", is far more often a name.
        return looks_random(value) and not re.fullmatch(r"[a-z_]+\d|[a-z]+\d+:", value)
    is_wordy = re.fullmatch(r"[A-Za-z_ #.*-]+", value)
    if (is_wordy and set(words_of(value)) <= _STAND_INS) or _SENTENCE.fullmatch(value):
        return False
    if _ERROR_CODE.fullmatch(value):
        return False
    return sign is Sign.PASSWORD or (sign is Sign.TOKEN and len(value) >= _SHORTEST_RANDOM)


def looks_random(value: str) -> bool:
    """Whether a value mixes letters with digits or symbols, as words and plain names do not."""
    return (
        len(value) >= _SHORTEST_RANDOM
        and bool(_NOT_IN_WORDS.search(value) and re.search(r"[^\W\d_]", value))
        and not re.search(r"\s", value)
        and not re.fullmatch(r"[a-z]+(_[a-z]+)*_\d|[a-z]+\d(_[a-z]+)+", value)
    )


def is_distinctive(value: str) -> bool:
    """Whether a secret can be replaced wherever it occurs, with no harm to other text."""
    return looks_random(value) or (len(value) >= 12 and not re.fullmatch(r"[a-z]+_[a-z_]+", value))
