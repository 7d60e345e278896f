"""Tells from the name of a variable, flag or key what kind of value it holds. No I/O."""

import re

_SECRET = re.compile(
    r"token|secret|passw|passphrase|credential|bearer|cookie|api_?key|authorization|webhook"
    r"|(^|_)(keys?|pass|pwd?|pin|pat|auth|jwt|sig|signature|salt|dsn|otp|creds?)($|_)"
)
#: These hold a fact about a secret, such as where it is, and not the secret.
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|name|type|mode|method|env|var|limit|count|ttl|enabled|stdin|user|username"
    r"|provider|scopes?|issuer|audience|region|timeout|expiry|host|port|algorithm|sock)$"
    r"|(auth|authorization|token)_(url|uri|endpoint)$"
    r"|(^|_)(sort|primary|partition|foreign|public|project|cache)_keys?$"
    r"|^(no|max|min|use|skip|disable|enable|require)_|tokenizer"
)
_SETTING = re.compile(
    r"(^|_)(env|environment|level|mode|region|zone|tz|timezone|lang|language|locale|host|hostname"
    r"|port|format|model|transport|encoding|debug|options|opts|addopts|version|timeout|files?"
    r"|paths?|dirs?|directory|directories|folder|root|home|pythonpath|user|username|email|name"
    r"|database|schema|table|collection|bucket|namespace|profile|project|org|organization|owner"
    r"|repo|repository|branch|domain|provider|type|tools|toolsets|scopes?|agent|browser"
    r"|(project|team|tenant|org|client|account|workspace|channel|user)_ids?"
    r"|no_proxy|size|bytes|ms|seconds|limit|count)$"
)


def is_secret(name: str) -> bool:
    words = snake(name)
    return bool(_SECRET.search(words)) and not _ABOUT_A_SECRET.search(words)


def is_setting(name: str) -> bool:
    return bool(_SETTING.search(snake(name))) and not is_secret(name)


def snake(name: str) -> str:
    """`--apiKey`, Java's `-Dapi.key` and `API_KEY` all give `api_key`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.removeprefix("-D"))
    return re.sub(r"[\W_]+", "_", spaced).lower().strip("_")
