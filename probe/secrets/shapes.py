"""Makes up a secret in a given shape, and finds the shape of a real one. No I/O.

In a shape, `*` is a random letter or digit, `%` a random hex digit, and `#` a random digit.
"""

import random
import re
import string

#: With fewer random characters, a made-up value could turn up by chance.
MIN_RANDOM = 12
PLAIN = "*" * 32
_ALPHABETS = {
    "*": string.ascii_letters + string.digits,
    "%": "0123456789abcdef",
    "#": string.digits,
}
#: What says which kind of token it is, and nothing of its value.
_PREFIX = re.compile(
    r"[a-z][a-z0-9]{1,6}(?:[-_](?:[a-z]{1,5}\d{0,2}|proj|live|test)){0,2}[-_]|A[KS]IA|AIza|BSA|eyJ"
)
#: For a variable whose real value is not known: a word in its name, and its vendor's shape.
_BY_NAME = {
    "GITHUB": "ghp_" + "*" * 36,
    "GITLAB": "glpat-" + "*" * 20,
    "SLACK": "xoxb-############-############-" + "*" * 24,
    "ANTHROPIC": "sk-ant-api03-" + "*" * 48,
    "OPENAI": "sk-" + "*" * 48,
    "NOTION": "ntn_" + "*" * 46,
    "CONTEXT7": "ctx7sk-%%%%%%%%-%%%%-%%%%-%%%%-%%%%%%%%%%%%",
    "STRIPE": "sk_test_" + "*" * 24,
    "AWS_ACCESS_KEY_ID": "AKIA" + "#" * 16,
}


def fill(shape: str) -> str:
    chance = random.SystemRandom()
    return "".join(chance.choice(_ALPHABETS[c]) if c in _ALPHABETS else c for c in shape)


def randomness(shape: str) -> int:
    return sum(map(shape.count, _ALPHABETS))


def of(name: str, value: str) -> str:
    """The shape of `value`. It keeps a token's prefix, its length and its separators, no more."""
    prefix = found[0] if (found := _PREFIX.match(value)) else ""
    rest = value[len(prefix) :]
    is_token = re.fullmatch(r"[\w.=+/-]{16,1000}", rest, re.ASCII) and re.search(
        r"\d|[a-z][A-Z]", rest
    )
    if not is_token or "pass" in name.lower():
        is_stand_in = prefix and re.fullmatch(r"(?i)[x*.]+|<?your[\w -]*>?", rest)
        known = next((shape for word, shape in _BY_NAME.items() if word in name.upper()), PLAIN)
        return prefix + PLAIN if is_stand_in and not known.startswith(prefix) else known
    shape = prefix + re.sub(r"[A-Za-z0-9+/]+", lambda word: _kind(word[0]) * len(word[0]), rest)
    return shape + "*" * (MIN_RANDOM - randomness(shape))


def _kind(word: str) -> str:
    return "#" if word.isdigit() else "%" if re.fullmatch("[0-9a-f]+", word) else "*"
