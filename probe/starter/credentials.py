"""Finds the credentials in a command's words and in a variable's value. No I/O.

A credential is known by its name, its context or its shape, and only that part of a text is
taken. A variable can have any name, so a value with no recognisable form is taken as well.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from probe.secrets.forms import MIN_LENGTH
from probe.starter import names
from receipts.privacy import holds_credential

#: Stands for a reference, such as `${NAME}`, in a text. No real word or value can hold it.
GAP = "\0"

SWITCH = re.compile(r"(?i)|true|false|yes|no|on|off|none|null|[\d,]{1,3}")
_SCHEME = re.compile(r"(?i)((bearer|basic|token) +(?=\S))?")
_FILE = re.compile(
    r"(~|\.\.?|\0)/[^+=]*|(/|[A-Z]:\\)?[\w./\\ -]+\.(json|pem|crt|p12|txt|ya?ml)|/[\w./-]+\.key"
)
#: A path, an address, a file's name or a date. Base64 may start with a slash, but not like these.
_PLAIN = re.compile(
    r"(~|\.\.?|\0|\{\w+\}|/[a-z][a-z0-9_.-]{1,15}|/[A-Z][a-z]{3,15})(/[^+=]*)?|[A-Z]:[\\/].*"
    r"|[a-z][a-z0-9+.:-]{0,32}://\S*|(\d{1,3}(\.\d{1,3}){3}|localhost)(:\d+)?|\d{4}-\d\d-\d\d"
    r"|[\w-]+(/[\w.-]+)*\.(jsonl?|db|sqlite3?|txt|log|ya?ml|toml|ini|csv|md|[cm]?js|py)"
    r"|([\w.+-]+@)?([a-z][a-z-]*\d?\.)+(com|org|net|io|dev|ai|local|internal|test)(:\d+)?"
)
#: A list of options, or a connection string: each part can be judged by its own name.
_STRUCTURED = re.compile(
    r"--?[A-Za-z]\S* +-|--[a-z][a-z-]+(=|$)|-X[a-z]|-D[a-z][\w.]*="
    r"|[A-Za-z][\w ]{0,30}=([^;=]+; ?|[^\s=]+ )[A-Za-z][\w ]{0,30}="
    r"|[\w.-]+:\S+@(tcp|unix)\("
)
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,64})(?P<link>\\?["']?[ ]?[:=][ ]?|[ ])(?P<quote>\\?["']|)"""
)
_URL_PASSWORD = re.compile(
    r"://(?:[^/:@\s]{0,256}:(?!\d+[/?])((?:(?!://)\S){1,4096})|([^/:@\s]{16,4096}))@"
)
#: `user:password@host` with no scheme, as Go's MySQL driver has it, and Oracle's `user/password@`.
_BARE_PASSWORD = re.compile(
    r"(?:(?<![^\s=])(?!(?:npm|jsr|github|git|mailto|file):)[\w.\0-]{1,64}:(?!//|oracle:)"
    r"|:thin:\w{1,64}/)(\S{1,256})@(?!sha256:)(?=\w*\(|/|localhost|\0|[\w.-]{1,255}(?::\d|/))"
)
_WEBHOOK = re.compile(r"(?i)https?://\S{0,256}?hooks?[./](?:[\w.@-]{1,256}/){1,8}([\w-]{12,})")
_JOINED_PASSWORD = re.compile(r"(?<!\S)-p(?![\d.:,-]+(?:/\w+)?(?!\S))([^\s=]\S*)")
#: Long options with one dash, which are no `-p` with a password.
_P_OPTION = re.compile(r"-p(ort|ath|refix|retty|rofile|roject|rotocol|roxy)(=.*)?")
_LONG_WORD = re.compile(r"[A-Za-z0-9_+-]{16,}={0,2}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WHOLE_TOKEN = re.compile(
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w.-]+|-----BEGIN .*?(-----END [A-Z ]{1,40}-----|\Z)", re.DOTALL
)
_PIN = re.compile(r"(@|#|sha\d+[:-]|commit/|rev=)$")
_JSON_TOKEN = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?|(-?\d[\d.]*|\0)|[][{}]')
#: Programs whose `-p` takes a password.
_PASSWORD_PROGRAMS = ("mysql", "mariadb", "mongo", "sshpass")


class Span(NamedTuple):
    start: int
    end: int
    #: What the text calls it, if anything.
    name: str
    #: Nothing says that it is a secret, but nothing shows what else it is.
    guessed: bool = False


def in_value(name: str, value: str) -> list[Span]:
    """The parts of a variable's value that must not be copied, in order and apart."""
    if names.is_secret(name):
        return in_secret(name, value)
    plain = len(value) < MIN_LENGTH or _PLAIN.fullmatch(value) or names.is_setting(name)
    if not (plain or _STRUCTURED.match(value) or _is_json(value)):
        return [Span(_after_scheme(value, 0), len(value), name, guessed=True)]
    return [span._replace(name=span.name or name) for span in in_word(value)]


def in_command(words: Sequence[str]) -> list[list[Span]]:
    """The parts of each word that must not be copied."""
    takes_password = os.path.basename(words[0]).startswith(_PASSWORD_PROGRAMS)
    context = _without_pythons_options(words)
    has_user = bool(re.search(r" -u ?[A-Za-z_]\w*( |$)", " ".join(context)))
    found = []
    for before, word in zip(["", *context], words, strict=False):
        after_user = has_user and not _P_OPTION.fullmatch(word)
        if (takes_password or after_user) and _JOINED_PASSWORD.fullmatch(word):
            found.append([Span(2, len(word), "password")])
        elif before == "-p" and not word.startswith("-") and (takes_password or _is_mixed(word)):
            found.append([Span(0, len(word), "password")])
        else:
            found.append(in_word(word, before))
    return found


def _without_pythons_options(words: Sequence[str]) -> list[str]:
    """The words with Python's own `-u` blanked: it means unbuffered, and names no user."""
    kept, in_options = [], False
    for word in words:
        kept.append("" if in_options and word == "-u" else word)
        is_python = re.fullmatch(r"(python|pypy|py)[\d.]*(\.exe)?", os.path.basename(word))
        in_options = bool(is_python) or (in_options and word.startswith("-"))
    return kept


def in_word(word: str, before: str = "") -> list[Span]:
    """The parts of one word that must not be copied, in order and apart."""
    flag = re.fullmatch(r"--?([\w-]+)", before)
    if flag and not _is_flag(word) and names.is_secret(flag[1]):
        return in_secret(flag[1], word)
    user_flag = "" if before in ("-u", "--user", "-user") else r"(?:-u(?=\w+:)|--user=)"
    if login := re.fullmatch(rf"(?!\d+:\d+$){user_flag}[^:]*:(.+)", word, re.DOTALL):
        return [Span(*login.span(1), "password")]
    flag_end = joined.end() if (joined := re.match(r"--[\w-]+=", word)) else 0
    if _is_json(word[flag_end:]) and not names.is_secret(word[:flag_end]):
        return list(_in_json(word, flag_end, strict=False))
    return _apart(_suspects(word, script=before in ("-c", "-lc")))


def in_secret(name: str, value: str) -> list[Span]:
    """The parts to hide of a value named like a secret. A file's name, say, is not hidden."""
    if SWITCH.fullmatch(value):
        return []
    if _is_json(value):
        parts = list(_in_json(value, 0, strict=True))
    elif _is_file(name, value):
        return in_word(value)
    else:
        parts = in_word(value) if re.match(r"[a-z+]+://|\S+@tcp\(", value) else []
    named = [span._replace(name=span.name or name) for span in parts]
    return named or [Span(_after_scheme(value, 0), len(value), name)]


def _is_flag(word: str) -> bool:
    name = word.partition("=")[0]
    return bool(re.fullmatch(r"--[\w.\0-]*|-[a-zA-Z]{0,3}", name)) and not _is_scrambled(name)


def _is_file(name: str, value: str) -> bool:
    """Whether a secret's value only names a file. A password can be any text, so it never does."""
    if not _FILE.fullmatch(value) or re.search(r"pass(word|wd|phrase)?$|pwd$", names.snake(name)):
        return False
    return not _is_scrambled(value)


def _is_scrambled(text: str) -> bool:
    """Whether a part of it mixes characters as a password does, and not as `MyProject2` does."""
    return any(
        _is_mixed(part) and 3 * len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|.", part)) > len(part)
        for part in re.split(r"[/\\._ -]", text)
    )


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        orjson.loads(text.replace(GAP, "0"))
    except orjson.JSONDecodeError:
        return False
    return True


def _in_json(text: str, start: int, strict: bool) -> Iterator[Span]:
    """Judge each string by its key. With `strict`, as if it were a variable of that name."""
    # The key of each open object or list, and then of the value being read.
    keys = [""]
    for token in _JSON_TOKEN.finditer(text, start):
        if token[0] in ("{", "["):
            keys.append(keys[-1])
        elif token[0] in ("}", "]"):
            keys.pop()
        elif token[2]:
            keys[-1] = token[1][:64]
        else:
            group = 3 if token[3] else 1
            by_name = strict or names.is_secret(keys[-1]) or names.is_secret(keys[-2])
            spans = in_value(keys[-1], token[group]) if by_name else _apart(_suspects(token[group]))
            at = token.start(group)
            yield from (Span(at + s.start, at + s.end, s.name or keys[-1]) for s in spans)


def _apart(suspects: Iterable[Span]) -> list[Span]:
    spans: list[Span] = []
    for span in sorted(suspects, key=lambda span: (span.start, -span.end)):
        if spans and span.start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
        else:
            spans.append(span)
    return spans


def _suspects(word: str, script: bool = False) -> Iterator[Span]:
    for found in _URL_PASSWORD.finditer(word):
        yield Span(*found.span(1 if found[1] else 2), "password")
    for found in _BARE_PASSWORD.finditer(word):
        yield Span(*found.span(1), "password")
    for found in _JOINED_PASSWORD.finditer(word):
        if _is_mixed(found[1]):
            yield Span(*found.span(1), "password")
    for found in _WEBHOOK.finditer(word):
        if not re.fullmatch("[a-z_-]+", found[1]):
            yield Span(*found.span(1), "")
    yield from _named_values(word, script)
    for found in _WHOLE_TOKEN.finditer(word):
        yield Span(*found.span(), "")
    for found in _LONG_WORD.finditer(word):
        pinned = _PIN.search(word, max(0, found.start() - 8), found.start())
        if holds_credential(found[0]) or (_looks_random(found[0]) and not pinned):
            yield Span(*found.span(), "")


def _named_values(word: str, script: bool) -> Iterator[Span]:
    """Find values after a secret's name: `token=X`, `"apiKey": "X"`, `Bearer X`, `--key X`."""
    at = 0
    while found := _NAMED.search(word, at):
        at = found.end()
        if not _introduces_a_secret(found["name"], found["link"]):
            continue
        start = _after_scheme(word, at)
        # A reference to a variable, a further flag and a test's `file::name` hold no secret.
        if re.match(r"\$[{(]?[A-Z_]{2}|:|//|\{secret\.", word[start : start + 8]):
            continue
        if word.startswith("--", start) and _is_flag(word[start : start + 256].split()[0]):
            continue
        stop = re.compile(_end_of_value(found, script)).search(word, start)
        at = stop.start() if stop else len(word)
        if not _is_file(found["name"], word[start:at]) and not SWITCH.fullmatch(word, start, at):
            yield Span(start, at, found["name"])


def _introduces_a_secret(name: str, link: str) -> bool:
    if link == " " and not name.startswith("-") and name != "Bearer":
        return False
    if link == ":" and name.islower() and name.isalpha() and name != "authorization":
        return False  # A script's name, such as `auth:test`.
    return names.is_secret(name)


def _end_of_value(found: re.Match[str], script: bool) -> str:
    """A pattern for what ends the value of this name."""
    name, preceding = found["name"], found.string[found.start() - 1 : found.start()]
    if found["quote"]:
        return rf"(?<!\\){re.escape(found['quote'])}"
    if not preceding and not script and found["link"] != " ":
        if name.startswith("-"):
            return r"\s--?[A-Za-z]"
        is_pair = found["link"] == "=" and not name.isupper()
        return r"[;&\s] ?[A-Za-z][\w ]{0,30}=|;$" if is_pair else r"\Z"
    if name.startswith("-"):
        return r"""\s|[;"'](\s|$)"""
    return {";": ";", "?": r"""[&#\s"']""", "&": r"""[&#\s"']"""}.get(preceding, r"""[\s&;,"'}]""")


def _after_scheme(text: str, start: int) -> int:
    """Where the credential starts, since the `Bearer ` before it is no part of it."""
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def _is_mixed(word: str) -> bool:
    """Whether it has the mix of characters of a password, and is no path, port or version."""
    kinds = sum(bool(re.search(kind, word)) for kind in ("[a-z]", "[A-Z]", r"\d", "[!#$%^&*]"))
    return len(word) >= 6 and kinds >= 3 and not re.search(r"[/.:=\s]", word)


def _looks_random(word: str) -> bool:
    """Whether it is a UUID, long hex, or switches case and digits more often than names do."""
    if _UUID.search(word) or re.search(r"(?i)[0-9a-f]{24}", word):
        return True
    return any(
        len(part) >= 16
        and 4 * len(re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+|\d+", part)) > len(part) + 4
        for part in re.split("[_-]", word)
    )
