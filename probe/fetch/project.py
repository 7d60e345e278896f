"""Works out what a Python launch needs, from its script, pyproject.toml and uv.lock.

The files are only read. uv and pip never see them, since they would obey the project's settings
and run its build backend.
"""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from probe.fetch.launch import Launch, shown
from probe.fetch.model import FetchFailed

T = TypeVar("T")

REQUIREMENT = re.compile(
    r"\s*(?P<name>[A-Za-z0-9][\w.-]*)\s*(?:\[(?P<extras>[\w\s,.-]*)\])?"
    r"(?P<bounds>\s*(?:[(<>=!~][\w\s.,*+!<>=~()-]*)?)(?P<marker>;.*)?",
    re.ASCII,
)
#: The inline metadata of a script, as in PEP 723.
_INLINE = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)


class Own(msgspec.Struct):
    """A local project, which is run from its sources."""

    name: str
    version: str
    scripts: dict[str, str]


@dataclass
class Needs:
    requirements: list[str] = field(default_factory=list)
    #: The requirements of dependency groups, which are installed but not reported.
    development: list[str] = field(default_factory=list)
    #: Each package's version in uv.lock.
    locked: dict[str, str] = field(default_factory=dict)
    python: str = ""
    own: list[Own] = field(default_factory=list)
    #: The folders that the local projects' modules are in.
    sources: list[str] = field(default_factory=list)
    #: The local projects and extras that have been followed, since they may name each other.
    visited: set[tuple[str, str]] = field(default_factory=set)


class _Source(msgspec.Struct):
    path: str = ""
    workspace: bool = False
    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    subdirectory: str = ""
    url: str = ""


class _Table(msgspec.Struct, rename="kebab"):
    """The `project` table, or a script's inline metadata."""

    name: str = ""
    version: str = "0"
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    scripts: dict[str, str] = {}
    dynamic: list[str] = []


class _Locked(msgspec.Struct):
    name: str
    version: str = ""
    source: dict[str, Any] = {}


@dataclass
class _File:
    path: Path
    data: dict[str, Any]

    def get(self, key: str, kind: type[T], default: T) -> T:
        value: Any = self.data
        for part in key.split():
            if not isinstance(value, dict) or part not in value:
                return default
            value = value[part]
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            where = ".".join(key.split())
            raise FetchFailed(shown(f"{self.path} is not valid at `{where}`: {error}")) from None

    def texts(self, key: str, default: list[str]) -> list[str]:
        """A value that is one text or a list of them."""
        value = self.get(key, object, None)
        return [value] if isinstance(value, str) else self.get(key, list[str], default)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def needs_of(launch: Launch) -> Needs:
    if not os.path.isdir(launch.cwd) and launch.moved:
        raise FetchFailed(f"the folder {shown(launch.cwd)} does not exist")
    needs = Needs()
    for spec in launch.specs:
        path, _, extras = spec.removesuffix("]").partition("[")
        if os.path.isabs(path) and os.path.isfile(file := Path(path, "pyproject.toml")):
            _add_project(needs, _load(file), _listed(extras))
        else:
            needs.requirements.append(spec)
    for requirements in launch.requirement_files:
        needs.requirements += _requirements_in(Path(requirements))
    if launch.kind == "script" and (script := _inline(Path(launch.command))):
        table = script.get("", _Table, _Table())
        needs.python = table.requires_python
        needs.requirements += _sourced(needs, script, table.dependencies)
        needs.locked = _locked(Path(f"{launch.command}.lock"))
    elif launch.project and (found := _above(Path(launch.project), "pyproject.toml")):
        project = _load(found[0])
        _add_project(needs, project, list(launch.extras))
        needs.development = _sourced(needs, project, _grouped(project, launch))
        needs.locked = _locked(_workspace(project).path.with_name("uv.lock"))
    return needs


def unmanaged_environment(launch: Launch) -> Path | None:
    """The .venv that `uv run` uses as it is, when nothing says what to install."""
    if not launch.project or launch.specs or launch.requirement_files:
        return None
    if _above(Path(launch.project), "pyproject.toml"):
        return None
    if launch.kind == "script" and _inline(Path(launch.command)):
        return None
    return next((file.parent for file in _above(Path(launch.project), ".venv/pyvenv.cfg")), None)


def _requirements_in(path: Path) -> list[str]:
    text = re.sub(r"(^|\s)(#.*|--hash=\S+)|\\$", "", _text(path), flags=re.MULTILINE)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if option := next((line for line in lines if line.startswith("-")), None):
        name = re.split(r"[\s=]", option)[0]
        raise FetchFailed(shown(f"{path} has the option `{name}`; it may only list packages"))
    return lines


def _listed(extras: str | None) -> list[str]:
    return (extras or "").replace(",", " ").split()


def _above(folder: Path, name: str) -> list[Path]:
    return [up / name for up in (folder, *folder.parents) if os.path.isfile(up / name)]


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace")


def _load(path: Path, text: str | None = None) -> _File:
    try:
        return _File(path, tomllib.loads(_text(path) if text is None else text))
    except tomllib.TOMLDecodeError as error:
        raise FetchFailed(shown(f"{path} is not valid: {error}")) from None


def _inline(script: Path) -> _File | None:
    block = _INLINE.search(_text(script))
    return _load(script, re.sub(r"(?m)^# ?", "", block[1])) if block else None


def _locked(path: Path) -> dict[str, str]:
    """A package that has several versions in the lock, for different Pythons, is left free."""
    entries = _load(path).get("package", list[_Locked], []) if path.is_file() else []
    names = [entry.name for entry in entries]
    return {
        entry.name: entry.version
        for entry in entries
        if "registry" in entry.source and names.count(entry.name) == 1
        if re.fullmatch(r"\w[\w.-]* \w[\w.+!-]*", f"{entry.name} {entry.version}")
    }


def _add_project(needs: Needs, file: _File, extras: list[str]) -> None:
    table = file.get("project", _Table, _Table())
    optional = {canonical(name): each for name, each in table.optional_dependencies.items()}
    wanted = [] if table.name in (own.name for own in needs.own) else _dependencies(file, table)
    for extra in optional if "*" in extras else map(canonical, extras):
        if extra not in optional:
            raise FetchFailed(shown(f"{file.path} has no extra named `{extra}`"))
        wanted += optional[extra]
    if table.name and table.name not in (own.name for own in needs.own):
        needs.own.append(_own(file, table))
        needs.python = ",".join(filter(None, [needs.python, table.requires_python]))
        is_package = file.get("tool uv package", bool, "build-system" in file.data)
        if is_package or table.scripts:
            needs.sources += _source_folders(file)
    needs.requirements += _sourced(needs, file, wanted)


def _own(file: _File, table: _Table) -> Own:
    """These texts become file names and code, so they are checked."""
    texts = [(r"\w[\w.-]*", name) for name in (table.name, *table.scripts)]
    texts += [(r"[\w.]+ *: *[\w.]+( *\[.*\])?", target) for target in table.scripts.values()]
    for pattern, text in [*texts, (r"\w[\w.+!-]*", table.version)]:
        if not re.fullmatch(pattern, text):
            raise FetchFailed(shown(f"{file.path} is not valid at `{text}`"))
    return Own(table.name, table.version, table.scripts)


def _dependencies(file: _File, table: _Table) -> list[str]:
    if "dependencies" not in table.dynamic:
        return list(table.dependencies)
    names = file.texts("tool setuptools dynamic dependencies file", [])
    if not names:
        raise FetchFailed(
            f"only a build can tell the dependencies of {shown(str(file.path))}; "
            "list them in `project.dependencies`"
        )
    return [line for name in names for line in _requirements_in(file.path.parent / name)]


def _grouped(file: _File, launch: Launch) -> list[str]:
    """The requirements of the dependency groups that `uv run` would install."""
    groups = file.get("dependency-groups", dict[str, list[str | dict[str, str]]], {})
    groups["dev"] = [*groups.get("dev", []), *file.get("tool uv dev-dependencies", list[str], [])]
    default = file.texts("tool uv default-groups", ["dev"]) if launch.default_groups else []
    names = [*launch.groups, *(groups if default == ["all"] else default)]
    found: list[str] = []
    for name in names:  # it grows as groups include others
        if name not in groups:
            raise FetchFailed(shown(f"{file.path} has no dependency group named `{name}`"))
        for entry in groups[name]:
            if isinstance(entry, str):
                found.append(entry)
            else:
                names += [other for other in entry.values() if other not in names]
    return found


def _workspace(file: _File) -> _File:
    """The root of the uv workspace that a project is in, or else the project."""
    for root in map(_load, _above(file.path.parent, "pyproject.toml")):
        if file.path in _members(root)[1:]:
            return root
    return file


def _members(root: _File) -> list[Path]:
    patterns = root.get("tool uv workspace members", list[str], [])
    inside = (pattern for pattern in patterns if not os.path.isabs(pattern))
    found = (root.path.parent.glob(f"{pattern}/pyproject.toml") for pattern in inside)
    return [root.path, *sorted(path for paths in found for path in paths)]


def _sourced(needs: Needs, file: _File, requirements: list[str]) -> list[str]:
    """The requirements that are left to install, once `tool.uv.sources` is applied.

    A source is never ignored: the registry may have a stranger's package of the same name.
    """
    root, left = _workspace(file), []
    sources = {
        canonical(name): (holder, source if isinstance(source, _Source) else _Source())
        for holder in (root, file)
        for name, source in holder.get(
            "tool uv sources", dict[str, _Source | list[Any]], {}
        ).items()
    }
    if own_name := file.get("project name", str, ""):
        sources[canonical(own_name)] = (file, _Source(path="."))
    for requirement in requirements:
        match = REQUIREMENT.fullmatch(requirement)
        if not match or (name := canonical(match["name"])) not in sources:
            left.append(requirement)
            continue
        holder, source = sources[name]
        if local := _local_project(name, source, holder, root):
            if (visit := (name, match["extras"])) not in needs.visited:
                needs.visited.add(visit)
                _add_project(needs, local, _listed(match["extras"]))
        else:
            place = _url(name, source, holder)
            left.append(
                f"{name}[{match['extras'] or ''}] @ {place} {match['marker'] or ''}".strip()
            )
    return left


def _local_project(name: str, source: _Source, holder: _File, root: _File) -> _File | None:
    if source.workspace:
        members = map(_load, _members(root))
        return next((m for m in members if canonical(m.get("project name", str, "")) == name), None)
    path = Path(os.path.normpath(holder.path.parent / source.path), "pyproject.toml")
    return _load(path) if source.path and path.is_file() else None


def _url(name: str, source: _Source, holder: _File) -> str:
    part = f"#subdirectory={source.subdirectory}" * bool(source.subdirectory)
    if source.git:
        revision = source.rev or source.tag or source.branch
        return f"git+{source.git.removeprefix('git+')}{f'@{revision}' * bool(revision)}{part}"
    if source.url:
        return source.url + part
    if (path := holder.path.parent / source.path).is_file():
        return path.resolve().as_uri()
    raise FetchFailed(
        shown(f"{holder.path} takes `{name}` from a source that is not supported; ")
        + "run `uv sync`, and name the program in .venv/bin"
    )


def _source_folders(file: _File) -> list[str]:
    """Where the usual build backends look for modules."""
    packages = file.get("tool hatch build targets wheel packages", list[str], [])
    named = [
        *map(os.path.dirname, packages),
        *file.get("tool setuptools packages find where", list[str], []),
        file.get("tool setuptools package-dir", dict[str, str], {}).get("", "src"),
        file.get("tool uv build-backend module-root", str, "src"),
        ".",
    ]
    folders = (os.path.normpath(file.path.parent / name) for name in named)
    return list(dict.fromkeys(filter(os.path.isdir, folders)))
