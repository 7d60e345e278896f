"""Turns a server's command and variables into a plan's terms, with every secret taken out."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from probe.containment import within
from probe.plan import placeholders
from probe.secrets.forms import MIN_LENGTH
from probe.starter import credentials, names, review
from probe.starter.client_config import Server
from probe.starter.credentials import GAP, Span
from probe.starter.launchers import caution
from probe.starter.references import Fixed, Input, Template, Variable
from probe.starter.secrets_and_vars import Blank, Hidden, SecretsAndVars

_IN_ARGUMENTS = (
    "A secret among the arguments is visible to every user of the machine. `sh` fills it in "
    "here; if the program can read a variable instead, let it."
)

Piece = str | Fixed | Hidden | Blank


class Program(NamedTuple):
    name: str
    command: list[str]
    env: dict[str, str]
    cwd: str
    notes: list[str]
    has_secret_argument: bool


class Draft:
    """A plan being written for the folder `project`. The plan's file will be in `folder`."""

    def __init__(self, project: str, folder: str, environ: Mapping[str, str]) -> None:
        self.ledger = SecretsAndVars(environ)
        self._project, self._folder, self._environ = project, folder, environ

    def learn(self, server: Server) -> None:
        """Note a server's secrets early: another may hold the same value with no telling name."""
        words, values = self._spans(server)
        for template, spans in (*values.values(), *words):
            text = _outline(template)
            for start, end, name, _ in spans:
                if names.is_secret(name) and GAP not in text[start:end]:
                    self.ledger.hide(name, text[start:end])

    def program(self, name: str, server: Server) -> Program:
        found_words, found_values = self._spans(server)
        values = {key: list(self._cut(*found)) for key, found in found_values.items()}
        words = [list(self._cut(*found)) for found in found_words]
        command = list(map(self._join, words))
        env = {key: self._join(pieces) for key, pieces in values.items()}
        notes = [text for text in [caution(command)] if text]
        if in_arguments := any(isinstance(piece, Hidden) for word in words for piece in word):
            command = self._through_shell(words, env)
            notes.append(_IN_ARGUMENTS)
        if server.env_file:
            notes.append("Its `envFile` was not read; add its variables to `env`.")
        copied = {key: _outline(pieces) for key, pieces in values.items()}
        if doubts := ", ".join(review.doubtful(list(map(_outline, words)), copied)):
            notes.append(f"Review what was copied and may still hold a secret: {doubts}.")
        return Program(name, command, env, self._cwd(server), notes, in_arguments)

    def path(self, text: str) -> str:
        """A path that starts at the project, as the plan should spell it."""
        path = os.path.abspath(os.path.join(self._project, os.path.expanduser(text)))
        if not within(path, self._project) or not within(self._folder, self._project):
            return self._literal(path)
        relative = placeholders.escape(os.path.relpath(path, self._folder))
        return "{plan_dir}" if relative == "." else f"{{plan_dir}}/{relative}"

    def _spans(
        self, server: Server
    ) -> tuple[list[tuple[Template, list[Span]]], dict[str, tuple[Template, list[Span]]]]:
        """Each word and each variable's value, with the credentials in its outline."""
        command = [self._keep_own_variables(word, server) for word in server.command]
        texts = list(map(_outline, command))
        found = credentials.in_command(texts) if texts else []
        words = [
            (word, [] if spans and os.path.exists(os.path.join(server.project, text)) else spans)
            for word, text, spans in zip(command, texts, found, strict=True)
        ]
        passed = [
            name for name in server.forwarded if name in self._environ or names.is_secret(name)
        ]
        env: dict[str, Template] = {name: (Variable(name, ""),) for name in passed}
        env.update(server.env)
        return words, {k: (v, credentials.in_value(k, _outline(v))) for k, v in env.items()}

    def _keep_own_variables(self, word: Template, server: Server) -> Template:
        """Leave `${NAME}` alone if only the server's `env` sets it: `mcp-remote` fills it in."""

        def is_own(part: Variable) -> bool:
            is_set = part.default is not None or part.name in self._environ
            return not is_set and part not in server.env.get(part.name, [part])

        return tuple(
            Fixed(f"${{{part.name}}}") if isinstance(part, Variable) and is_own(part) else part
            for part in word
        )

    def _cut(self, template: Template, spans: list[Span]) -> Iterator[Piece]:
        """Hide the text in each span, and fill in each reference."""
        text = _outline(template)
        references = (part for part in template if not isinstance(part, str))
        for start, end, span in _stretches(len(text), spans):
            for part in filter(None, re.split(f"({GAP})", text[start:end])):
                if part == GAP:
                    yield from self._fill(next(references), bool(span and not span.guessed))
                elif span and (len(part) == end - start or _is_secret_beside_a_gap(part, span)):
                    yield self.ledger.hide(span.name, part)
                else:
                    yield from self._hide_known(part)

    def _hide_known(self, text: str) -> Iterator[Piece]:
        for start, end, span in _stretches(len(text), list(self.ledger.known_in(text))):
            yield self.ledger.hide("", text[start:end]) if span else text[start:end]

    def _fill(self, reference: Variable | Input | Fixed, secret: bool) -> Iterable[Piece]:
        """Replace one reference. `secret` means that the text around it marks it as a secret."""
        if isinstance(reference, Fixed):
            return [reference]
        secret = secret or names.is_secret(reference.name)
        if isinstance(reference, Input):
            return self._fill_input(reference, secret)
        name, default = reference
        find = credentials.in_secret if secret else credentials.in_value
        if value := self._environ.get(name):
            return [self.ledger.supply(name)] if find(name, value) else self._hide_known(value)
        if default is None:
            is_setting = names.is_setting(name) and not secret
            return [self.ledger.blank(name) if is_setting else self.ledger.supply(name)]
        if secret and not default:
            # The client starts the server without this variable, so a run must not need it.
            return [self.ledger.hide(name, GAP + name)]
        return self._cut((default,), find(name, default))

    def _fill_input(self, asked: Input, secret: bool) -> Iterable[Piece]:
        name, default, password = asked
        if password or (secret and not default):
            return [self.ledger.hide(name, default or GAP + name)]
        if default is None:
            return [self.ledger.blank(name)]
        spans = credentials.in_secret(name, default) if secret else credentials.in_word(default)
        return self._cut((default,), spans)

    def _cwd(self, server: Server) -> str:
        pieces: list[Piece] = []
        for part in server.cwd:
            if isinstance(part, str | Fixed):
                pieces.append(part)
                continue
            is_readable = isinstance(part, Variable) and not names.is_secret(part.name)
            value = (self._environ.get(part.name) if is_readable else None) or part.default
            pieces.append(self.ledger.blank(part.name) if value is None else value)
        if any(isinstance(piece, Blank) for piece in pieces):
            return self._join(pieces)
        folder = os.path.expanduser("".join(map(str, _merged(pieces))))
        return self.path(os.path.join(server.project, folder))

    def _join(self, pieces: Sequence[Piece]) -> str:
        return "".join(map(self._spell, _merged(pieces)))

    def _spell(self, piece: str | Hidden | Blank) -> str:
        if isinstance(piece, str):
            return self._literal(piece)
        return f"{{secret.{piece.name}}}" if isinstance(piece, Hidden) else f"{{var.{piece.name}}}"

    def _literal(self, text: str) -> str:
        text = placeholders.escape(text)
        if self._folder == "/":
            return text
        return re.sub(rf"(^|[=:]){re.escape(self._folder)}(?=/|:|$)", r"\1{plan_dir}", text)

    def _through_shell(self, words: list[list[Piece]], env: dict[str, str]) -> list[str]:
        """Wrap the command in `sh`, which takes its secrets from `env`: `command` may hold none."""
        literals: list[str] = []

        def spell(piece: str | Hidden | Blank) -> str:
            text = self._spell(piece)
            if isinstance(piece, Hidden):
                variable = piece.name
                while env.setdefault(variable, text) != text:
                    variable += "_"
                return f'"${variable}"'
            if text == piece:
                return shlex.quote(text)
            literals.append(text)  # What a placeholder stands for may need quoting.
            return f'"${{{len(literals)}}}"'

        script = " ".join("".join(map(spell, _merged(word))) or "''" for word in words)
        return ["sh", "-c", f"exec {script}", *(["sh", *literals] if literals else [])]


def _outline(parts: Sequence[object]) -> str:
    """The literal text, with one GAP for each other part."""
    return "".join(part if isinstance(part, str) else GAP for part in parts)


def _stretches(length: int, spans: list[Span]) -> Iterator[tuple[int, int, Span | None]]:
    """The start and end of each span, and of any text between them."""
    at = 0
    for span in spans:
        if at < span.start:
            yield at, span.start, None
        yield span.start, span.end, span
        at = span.end
    if at < length:
        yield at, length, None


def _is_secret_beside_a_gap(text: str, span: Span) -> bool:
    """Whether text next to a reference is secret too, and not a separator or part of a path."""
    if span.guessed:
        return bool(credentials.in_value("", text)) and len(text.strip(":/@ ")) >= MIN_LENGTH
    return any(char.isalnum() for char in text)


def _merged(pieces: Sequence[Piece]) -> Iterator[str | Hidden | Blank]:
    """Join neighbouring texts, so that a path that they make together is seen whole."""
    plain = (piece.text if isinstance(piece, Fixed) else piece for piece in pieces)
    for is_text, group in groupby(plain, key=lambda piece: isinstance(piece, str)):
        run = list(group)
        yield from ["".join(map(str, run))] if is_text else run
