"""Turning commands and variables into a plan's terms, with every secret taken out."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from probe.containment import within
from probe.plan import placeholders
from probe.secrets.forms import MIN_LENGTH
from probe.starter import credentials
from probe.starter.credentials import Span
from probe.starter.launchers import caution

_REFERENCE = re.compile(r"\$\{(?:(env|input):)?([\w.-]+)(?::-([^}]*))?\}")
_PROJECT = ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "PWD")
_SCHEMES = ("Bearer", "bearer", "Basic", "token", "Token", "")
_IN_ARGUMENTS = (
    "A secret among the arguments is visible to every user of the machine. `sh` fills it in "
    "here; if the program can read a variable instead, let it."
)


class Hidden(NamedTuple):
    """A secret of the plan, by its name there."""

    name: str


#: A word or a value: literal text, and the secrets between.
Pieces = list[str | Hidden]


class Program(NamedTuple):
    name: str
    command: list[str]
    env: dict[str, str]
    cwd: str
    notes: list[str]


class Draft:
    """`project` is where the programs start, and `folder` where the plan will be."""

    def __init__(self, project: str, folder: str, environ: Mapping[str, str]) -> None:
        #: Each secret, and whether the variable of its name supplies it.
        self.secrets: dict[str, bool] = {}
        self._project, self._folder, self._environ = project, folder, environ
        self._names: dict[str, str] = {}
        # A shell has already put these in place of `$TOKEN`.
        self._exported = {
            value: name
            for name, value in environ.items()
            if len(value) >= MIN_LENGTH and credentials.names_a_secret(name)
            if name not in ("PWD", "OLDPWD") and name.isidentifier() and not os.path.exists(value)
        }

    def supply(self, variable: str) -> Hidden:
        """Make the variable a secret, whatever it is called."""
        if len(value := self._environ.get(variable, "")) >= MIN_LENGTH:
            self._exported[value] = variable
        name = unique(variable, [name for name, supplied in self.secrets.items() if not supplied])
        self.secrets[name] = True
        return Hidden(name)

    def learn(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Note a server's secrets early: another may hold the same value with no telling name."""
        texts = [(value, credentials.in_value(name, value)) for name, value in env.items()]
        texts += [(word, credentials.in_word(word, before)) for before, word in pairwise(command)]
        for text, spans in texts:
            for start, end, name in () if _REFERENCE.search(text) else spans:
                if credentials.names_a_secret(name):
                    self._stand_in(name, text[start:end])

    def program(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None = None,
        references: bool = False,
    ) -> Program:
        """With `references`, `${NAME}` means what it does in an MCP client's configuration."""
        values = {key: self._value(key, value, references) for key, value in env.items()}
        words = [self._word(word, before, references) for before, word in pairwise(["", *command])]
        notes = [text for text in [caution(command)] if text]
        variables = {key: self._join(pieces) for key, pieces in values.items()}
        folder = self.path(self._resolve(cwd or "", references))
        hidden = [piece.name for word in words for piece in word if isinstance(piece, Hidden)]
        if not hidden:
            return Program(name, list(map(self._join, words)), variables, folder, notes)
        variables |= {secret: f"{{secret.{secret}}}" for secret in hidden}
        return Program(name, self._through_shell(words), variables, folder, [*notes, _IN_ARGUMENTS])

    def path(self, text: str) -> str:
        """A path that starts at the project, as the plan should spell it."""
        path = os.path.abspath(os.path.join(self._project, os.path.expanduser(text)))
        if not within(path, self._project) or not within(self._folder, self._project):
            return self._literal(path)
        relative = placeholders.escape(os.path.relpath(path, self._folder))
        return "{plan_dir}" if relative == "." else f"{{plan_dir}}/{relative}"

    def _value(self, name: str, value: str, references: bool) -> Pieces:
        if references and _REFERENCE.search(value):
            secret = credentials.names_a_secret(name)
            return self._around(value, secret, lambda text: self._fragment(name, text))
        return self._cut(value, credentials.in_value(name, value))

    def _fragment(self, name: str, text: str) -> list[Span]:
        """For the text beside a reference: a scheme, a separator or the rest of a path is plain."""
        if re.fullmatch(r"(?i)(bearer|basic|token) |\W*", text):
            return []
        plain = re.match(r"\W?/|@|\w+://", text) and not credentials.names_a_secret(name)
        return credentials.in_word(text) if plain else credentials.in_value(name, text)

    def _word(self, word: str, before: str, references: bool) -> Pieces:
        if references and _REFERENCE.search(word):
            secret = bool(credentials.in_word(_REFERENCE.sub("value", word), before))
            return self._around(word, secret, credentials.in_word)
        exists = word and os.path.exists(os.path.join(self._project, word))
        return self._cut(word, [] if exists else credentials.in_word(word, before))

    def _around(self, text: str, secret: bool, find: Callable[[str], list[Span]]) -> Pieces:
        """`secret`: the context says that whatever is referred to is one."""
        pieces: Pieces = []
        at = 0
        for found in (*_REFERENCE.finditer(text), None):
            between = text[at : found.start() if found else None]
            # `Authorization: Bearer ` names a secret, but the reference after it is the secret.
            spans = [s for s in find(between) if between[s.start : s.end].strip() not in _SCHEMES]
            pieces += self._cut(between, spans)
            if found:
                pieces += self._referred(found, secret)
                at = found.end()
        if not all(isinstance(piece, str) for piece in pieces):
            return pieces
        return ["".join(map(str, pieces))]

    def _referred(self, found: re.Match[str], secret: bool) -> Pieces:
        kind, name, default = found.groups()
        if name in _PROJECT:
            return [self._project]
        if name in ("HOME", "userHome"):
            return [os.path.expanduser("~")]
        if kind == "input" or not name.isidentifier():
            return [self._stand_in(name, found[0])]
        value = self._environ.get(name) or default
        if value is None:
            return [self.supply(name)]
        spans = (
            [Span(0, len(value), name)] if secret and value else credentials.in_value(name, value)
        )
        if spans and self._environ.get(name):
            return [self.supply(name)]
        return self._cut(value, spans)

    def _resolve(self, text: str, references: bool) -> str:
        def plain(found: re.Match[str]) -> str:
            return "".join(
                p if isinstance(p, str) else found[2] for p in self._referred(found, False)
            )

        return _REFERENCE.sub(plain, text) if references else text

    def _cut(self, text: str, spans: list[Span]) -> Pieces:
        known = sorted({*self._exported, *self._names}, key=len, reverse=True)
        for value in (value for value in known if len(value) >= MIN_LENGTH):
            for found in re.finditer(re.escape(value), text):
                if all(s.end <= found.start() or found.end() <= s.start for s in spans):
                    spans = [*spans, Span(*found.span(), "")]
        pieces: Pieces = []
        at = 0
        for start, end, name in sorted(spans):
            pieces += [text[at:start], self._stand_in(name, text[start:end])]
            at = end
        return [piece for piece in (*pieces, text[at:]) if piece != ""]

    def _stand_in(self, label: str, value: str) -> Hidden:
        if value in self._exported:
            return self.supply(self._exported[value])
        if value not in self._names:
            name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_").upper()[:56]
            usable = name[:1].isalpha() and not credentials.in_word(label)
            self._names[value] = unique(name if usable else "SECRET", self.secrets)
            self.secrets[self._names[value]] = False
        return Hidden(self._names[value])

    def _join(self, pieces: Pieces) -> str:
        return "".join(
            self._literal(p) if isinstance(p, str) else f"{{secret.{p.name}}}" for p in pieces
        )

    def _literal(self, text: str) -> str:
        text = placeholders.escape(text)
        if self._folder == "/":
            return text
        return re.sub(rf"(^|[=:]){re.escape(self._folder)}(?=/|:|$)", r"\1{plan_dir}", text)

    def _through_shell(self, words: list[Pieces]) -> list[str]:
        """No placeholder may put a secret into `command`, so a shell takes it from `env`."""
        literals: list[str] = []

        def spell(piece: str | Hidden) -> str:
            if isinstance(piece, Hidden):
                return f'"${piece.name}"'
            if (text := self._literal(piece)) == piece:
                return shlex.quote(piece)
            literals.append(text)  # What a placeholder stands for may need quoting.
            return f'"${{{len(literals)}}}"'

        script = " ".join("".join(map(spell, word)) or "''" for word in words)
        return ["sh", "-c", f"exec {script}", *(["sh", *literals] if literals else [])]


def unique(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def plain_name(text: str, fallback: str) -> str:
    """The nearest name that a receipt may show."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:56]
    return name if name and not credentials.in_word(text) else fallback
