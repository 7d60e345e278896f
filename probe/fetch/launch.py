"""Splits a launcher's command into what to install and the server's own arguments.

Nothing here reads a file or starts a program.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from probe.plan.placeholders import names_in
from receipts.escaping import plain


class Unsupported(Exception):
    """The command uses a launcher in a way that cannot be fetched safely."""


@dataclass(frozen=True)
class Launch:
    launcher: Literal["npx", "uvx", "uv run", "pipx run"]
    label: str
    #: The folder that relative paths start from.
    cwd: str
    #: What to install, as npm or pip writes it. A folder or file is an absolute path.
    specs: tuple[str, ...]
    #: The program to start. Empty means the one that the first package offers.
    command: str
    #: These may hold secrets, so no installer is given them.
    arguments: list[str] = field(repr=False)
    kind: Literal["program", "script", "module"] = "program"
    #: Whether `--directory` chose `cwd`.
    moved: bool = False
    #: False under `npx --no`, which only runs what the project has.
    may_download: bool = True
    python: str = ""
    requirement_files: tuple[str, ...] = ()
    #: Where the search for pyproject.toml starts. Empty means no project.
    project: str = ""
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    default_groups: bool = True

    @property
    def key(self) -> str:
        """Equal for launches that install the same thing."""
        if self.launcher == "npx":
            return repr(("npm", sorted(self.specs)))
        script = self.command if self.kind == "script" else ""
        chosen = (self.project, script, self.extras, self.groups, self.default_groups)
        return repr(("pypi", sorted(self.specs), self.requirement_files, self.python, chosen))


def _flags(*groups: str) -> dict[str, str]:
    """Each spelling of a flag, with its first one. That ends in `=` if the flag takes a value."""
    return {name.rstrip("="): group.split()[0] for group in groups for name in group.split()}


_NPM = _flags(
    "--package= -p",
    "--no --no-install",
    "--ignored -y --yes -q --quiet -s --silent --prefer-online --prefer-offline --offline",
    "--ignored --ignore-scripts --no-audit --no-fund --no-update-notifier --no-progress",
    "--ignored= --loglevel --cache",
)
_UV = _flags(
    "--directory=",
    "--project=",
    "--ignored -q -qq --quiet -v -vv --verbose -n --no-cache --offline --no-progress --no-config",
    "--ignored --native-tls --system-certs --no-python-downloads",
    "--ignored= --color --cache-dir",
)
_UV_INSTALL = _UV | _flags(
    "--with= -w",
    "--python= -p",
    "--ignored --isolated --refresh --reinstall -U --upgrade --no-build --compile-bytecode",
    "--ignored --no-env-file",
    "--ignored= --refresh-package --reinstall-package --link-mode",
)
_UVX = _UV_INSTALL | _flags("--from=")
_UV_RUN = _UV_INSTALL | _flags(
    "--module -m",
    "--script -s",
    "--no-project",
    "--extra=",
    "--all-extras",
    "--group=",
    "--no-dev --no-default-groups",
    "--with-editable=",
    "--with-requirements=",
    "--ignored --frozen --locked --no-sync --active --exact --no-editable",
)
_PIPX = _flags("--spec=", "--python=", "--ignored -q --quiet -v --verbose --no-cache")
_REGISTRY_FLAGS = re.compile(r"-i|-f|--find-links|--.*(registry|index).*")

#: A Python package's name, with its extras.
_NAMED = r"(?P<name>[A-Za-z0-9][A-Za-z0-9._-]*)(?P<extras>\[[\w\s,.-]*\])?"

_Given = dict[str, list[str]]


def parse(command: Sequence[str], cwd: str) -> Launch | None:
    """What a launcher would install and start. None for any other command."""
    words, cwd = list(command[1:]), os.path.abspath(cwd)
    match os.path.basename(command[0]) if command else "":
        case "npx":
            return _npx(*_read("npx", words, _NPM), cwd)
        case "npm" if _subcommand(words, _NPM) in ("exec", "x"):
            return _npm_exec(words, cwd)
        case "uvx":
            return _uvx(*_read("uvx", words, _UVX), cwd)
        case "uv" if _subcommand(words, _UV_RUN) in ("run", "tool"):
            return _uv(words, cwd)
        case "pipx" if _subcommand(words, _PIPX) == "run":
            _, words = _read("pipx", words, _PIPX)
            return _pipx(*_read("pipx run", words[1:], _PIPX), cwd)
    return None


def shown(text: str) -> str:
    """Text on one line, without the user, password and query of any URL in it."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return plain(re.sub(r"(://[^\s?]*)\?\S*", r"\1", text))


def _subcommand(words: list[str], flags: Mapping[str, str]) -> str:
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            return word
        if flags.get(word, "").endswith("="):
            next(rest, "")
    return ""


def _read(
    launcher: str, words: list[str], flags: Mapping[str, str], given: _Given | None = None
) -> tuple[_Given, list[str]]:
    """The launcher's leading flags, added to `given`, and the words after them."""
    given, rest = given or {}, list(words)
    while rest and rest[0].startswith("-"):
        if (word := rest.pop(0)) == "--":
            break
        name, equals, value = word.partition("=")
        if name not in flags and flags.get(word[:2], "").endswith("="):
            name, equals, value = word[:2], "=", word[2:]
        if name not in flags:
            name = name if name.startswith("--") else name[:2]  # the rest may be a secret
            cure = "remove it, or install the server and name its own program"
            if _REGISTRY_FLAGS.fullmatch(name):
                cure = "name the registry in your own settings of npm, uv or pip instead"
            raise Unsupported(f"`{launcher} {shown(name)}` is not supported; {cure}")
        if flags[name].endswith("=") and not equals:
            value = rest.pop(0) if rest else ""
        given.setdefault(flags[name].rstrip("="), []).append(value)
    if not rest or not rest[0]:
        raise Unsupported(f"`{launcher}` is given nothing to run")
    if name := next(names_in([given, rest[0]]), ""):
        raise Unsupported(
            f"`{launcher}` cannot be fetched with {{{name}}} among its own words; "
            "a placeholder can only be in the server's arguments"
        )
    return given, rest


def _last(given: _Given, flag: str) -> str:
    return given.get(flag, [""])[-1]


def _path(cwd: str, path: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))


def _located(spec: str, cwd: str) -> str:
    """A spec that means the same from any folder."""
    if not spec or spec.startswith("-"):
        raise Unsupported("a package's name is empty, or begins with a dash")
    is_file = spec.endswith((".whl", ".tgz", ".tar.gz")) and not re.search("[:@]", spec)
    return _path(cwd, spec) if is_file or spec.startswith((".", "/", "~/")) else spec


def _npm_exec(words: list[str], cwd: str) -> Launch:
    """Unlike `npx`, `npm exec` takes every flag before `--` for itself."""
    given, words = _read("npm", words, _NPM)
    end = words.index("--") if "--" in words else len(words)
    own, kept = words[1:end], []
    while own:
        if own[0].startswith("-"):
            given, own = _read("npm exec", [*own, "end"], _NPM, given)
            own.pop()
        else:
            kept.append(own.pop(0))
    return _npx(*_read("npm exec", ["--", *kept, *words[end + 1 :]], _NPM, given), cwd)


def _npx(given: _Given, words: list[str], cwd: str) -> Launch:
    asked = given.get("--package", words[:1])
    specs = tuple(_located(spec.removeprefix("file:"), cwd) for spec in asked)
    command = words[0] if "--package" in given else ""
    label = shown(", ".join(asked))
    return Launch("npx", label, cwd, specs, command, words[1:], may_download="--no" not in given)


def _uv(words: list[str], cwd: str) -> Launch | None:
    given, words = _read("uv", words, _UV)
    if words[0] == "run":
        return _uv_run(*_read("uv run", words[1:], _UV_RUN, given), cwd)
    if _subcommand(words[1:], _UV) != "run":
        return None
    given, words = _read("uv tool", words[1:], _UV, given)
    return _uvx(*_read("uv tool run", words[1:], _UVX, given), cwd)


def _requirement(spec: str, cwd: str) -> str:
    """A spec as pip writes it: uv's `NAME@1.2` is `NAME==1.2`, and `NAME@latest` is `NAME`."""
    if match := re.fullmatch(rf"({_NAMED})@(?P<version>latest|v?\d[\w.!+*-]*)", spec):
        return match[1] if match["version"] == "latest" else f"{match[1]}=={match['version']}"
    return _located(spec, cwd)


def _with(given: _Given, cwd: str) -> list[str]:
    """A comma parts two packages, unless it is inside extras or between two bounds."""
    values = given.get("--with", []) + given.get("--with-editable", [])
    parts = (part for value in values for part in re.split(r",(?![^\[]*\]|\s*[<>=!~])", value))
    return [_requirement(part.strip(), cwd) for part in parts]


def _tool(source: str, word: str, cwd: str) -> tuple[str, str]:
    """The package and its program, from `--from` or `--spec` and the word to run."""
    spec = _requirement(source or word, cwd)
    return spec, word if source else ""


def _uvx(given: _Given, words: list[str], cwd: str) -> Launch:
    cwd, source = _path(cwd, _last(given, "--directory")), _last(given, "--from")
    spec, command = _tool(source, words[0], cwd)
    specs = (spec, *_with(given, cwd))
    if not source and (python := re.fullmatch(r"python(?:@?(3[\d.]*))?", words[0])):
        specs, command = specs[1:], "python"
        given.setdefault("--python", [python[1] or ""])
    label, moved = shown(source or words[0]), "--directory" in given
    version = _last(given, "--python")
    return Launch("uvx", label, cwd, specs, command, words[1:], moved=moved, python=version)


def _pipx(given: _Given, words: list[str], cwd: str) -> Launch:
    source, python = _last(given, "--spec"), _last(given, "--python")
    label = shown(source or words[0])
    if not source and words[0].endswith(".py"):
        script = _script(words[0], cwd)
        return Launch("pipx run", label, cwd, (), script, words[1:], "script", python=python)
    spec, command = _tool(source, words[0], cwd)
    return Launch("pipx run", label, cwd, (spec,), command, words[1:], python=python)


def _script(word: str, cwd: str) -> str:
    if "://" in word:
        raise Unsupported("a script at a URL cannot be fetched; save it, and name the file")
    return _path(cwd, word)


def _uv_run(given: _Given, words: list[str], cwd: str) -> Launch:
    cwd, command = _path(cwd, _last(given, "--directory")), words[0]
    kind: Literal["program", "script", "module"] = "program"
    if "--module" in given:
        kind = "module"
    elif "--script" in given or command.endswith((".py", ".pyz")) or "://" in command:
        kind, command = "script", _script(command, cwd)
    return Launch(
        "uv run",
        shown(f"uv run {words[0]}"),
        cwd,
        tuple(_with(given, cwd)),
        command,
        words[1:],
        kind,
        moved="--directory" in given,
        python=_last(given, "--python"),
        requirement_files=tuple(_path(cwd, file) for file in given.get("--with-requirements", ())),
        project="" if "--no-project" in given else _path(cwd, _last(given, "--project")),
        extras=("*",) if "--all-extras" in given else tuple(given.get("--extra", ())),
        groups=tuple(given.get("--group", ())),
        default_groups="--no-dev" not in given,
    )
