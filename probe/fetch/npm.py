"""Installs the packages of an `npx` launch with npm, or finds them in the project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from probe.fetch import tools
from probe.fetch.launch import Launch, shown
from probe.fetch.model import Fetched, FetchFailed, Job, Package, package
from probe.fetch.ranges import npm_allows
from probe.root.walk import erase

_FROM_REGISTRY = re.compile(
    r"(?P<name>(?:@[\w~-][\w.~-]*/)?\w[\w.~-]*)(?:@(?!\.)(?P<range>[\w\s.*^~<>=|+-]*))?"
    r"(?<!\.tgz)(?<!\.tar)(?<!\.tar\.gz)",
    re.ASCII,
)
_EXACT = re.compile(r".+@[=v]?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
#: The user's settings choose the registry, but not where and how the packages are laid out.
_LAYOUT = (
    *("--global=false", "--location=project", "--dry-run=false", "--save", "--package-lock"),
    *("--lockfile-version=3", "--bin-links", "--include=optional", "--install-links"),
    *("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"),
)
#: npm prepares a Git dependency despite --ignore-scripts, so it also gets no Git and no shell.
_NO_CODE = ("--ignore-scripts", "--allow-git=none", "--git=false", "--script-shell=false")


class _Manifest(msgspec.Struct):
    name: str = ""
    version: str = "0.0.0"
    bin: str | dict[str, str] = {}
    dependencies: dict[str, str] = {}


class _Locked(msgspec.Struct, rename="camel"):
    version: str = ""
    integrity: str = ""
    resolved: str = ""
    has_install_script: bool = False


class _Lock(msgspec.Struct):
    packages: dict[str, _Locked]


class Npm:
    def __init__(self, launch: Launch) -> None:
        if not launch.may_download:
            raise FetchFailed("`npx --no` needs it in the project; run `npm install` there")
        self.launch = launch
        self.identity = launch.key
        self.unsafe = [spec for spec in launch.specs if not _FROM_REGISTRY.fullmatch(spec)]
        self.exact = not self.unsafe and all(map(_EXACT.fullmatch, launch.specs))

    def resolve(self, job: Job) -> str:
        job.say("asking npm for the versions")
        (job.folder / "package.json").write_text("{}")
        words = ("--package-lock-only", "--prefer-online", "--prefer-offline=false")
        _install(job, "--ignore-scripts", *words, "--", *self.launch.specs)
        chosen = _locked(job.folder).items()
        return repr(
            [(path, each.version, each.integrity or each.resolved) for path, each in chosen]
        )

    def finish(self, job: Job) -> list[Package]:
        locked, modules = _locked(job.folder), job.folder / "node_modules"
        job.say(f"installing {len(locked)} package{'s' * (len(locked) != 1)} with npm")
        _install(job, "--ignore-scripts", "--prefer-offline")
        # Scripts write files that differ between machines, so the digests are taken first.
        packages = [_package(modules / name) for name in _manifest(job.folder).dependencies]
        if job.allow_scripts:
            job.say("running install scripts")
            erase(str(modules))
            _install(job, "--ignore-scripts=false", "--prefer-offline")
        elif skipped := [
            path.rpartition("node_modules/")[2]
            for path, each in locked.items()
            if each.has_install_script and (job.folder / path).exists()
        ]:
            names = shown(", ".join(skipped))
            job.say(f"skipped the install scripts of {names}; --allow-scripts runs them")
        return packages

    def fetched(self, folder: Path, packages: list[Package]) -> Fetched:
        modules = folder / "node_modules"
        first = modules / min(_manifest(folder).dependencies, default="")
        command = self.launch.command or _main_program(first)
        program = tools.program(self.launch, command, modules / ".bin")
        return Fetched([program], {}, [str(modules / ".bin")], None, str(folder), packages)


def in_project(launch: Launch) -> Fetched | None:
    """The launch as `npx` runs it with no download: from a folder, the project or node_modules."""
    first = Path(launch.specs[0])
    if first.is_absolute() and first.is_dir() and len(launch.specs) == 1:
        return _from_folder(launch, first, launch.command or _main_program(first))
    asked = [match for spec in launch.specs if (match := _FROM_REGISTRY.fullmatch(spec))]
    if len(asked) < len(launch.specs):
        return None
    for above in (Path(launch.cwd), *Path(launch.cwd).parents):
        modules, command = above / "node_modules", launch.command
        folders = [modules / match["name"] for match in asked]
        if not command and (above / "package.json").is_file() and str(first) in _programs(above):
            return _from_folder(launch, above, str(first))
        if all(map(_satisfies, folders, asked)):
            command = command or _main_program(folders[0])
        elif not command and first.name == asked[0]["name"] == launch.specs[0]:
            # `npx tsc` names a program, and the package that has it may have another name.
            link = modules / ".bin" / first
            if not link.exists():
                continue
            owners = (up for up in link.resolve().parents if _is_installed(up))
            command, folders = link.name, [*owners][:1]
        else:
            continue
        program = tools.program(launch, command, modules / ".bin")
        packages = [_package(folder) for folder in folders]
        return Fetched([program], {}, [str(modules / ".bin")], None, str(modules), packages)
    return None


def _from_folder(launch: Launch, folder: Path, command: str) -> Fetched:
    """A folder is somebody's working copy, so it has no published version to bind."""
    if not (file := _programs(folder).get(command)):
        raise FetchFailed(f"it has no program named `{shown(command)}`")
    path, programs = folder / file, folder / "node_modules/.bin"
    # npm makes a program executable when it links it, and here nothing may be changed.
    node = [] if os.access(path, os.X_OK) else [tools.program(launch, "node", programs)]
    return Fetched([*node, str(path)], {}, [str(programs)], None, str(folder), [])


def _is_installed(folder: Path) -> bool:
    holder = folder.parent.parent if folder.parent.name.startswith("@") else folder.parent
    return holder.name == "node_modules" and (folder / "package.json").exists()


def _satisfies(folder: Path, asked: re.Match[str]) -> bool:
    return _is_installed(folder) and npm_allows(asked["range"] or "", _manifest(folder).version)


def _install(job: Job, *words: str) -> None:
    if not (npm := tools.which("npm")):
        raise FetchFailed("npm is not on PATH; install Node.js")
    places = (f"--prefix={job.folder}", f"--logs-dir={job.scratch}")
    guards = () if job.allow_scripts else _NO_CODE
    try:
        tools.run(job, "npm", [npm, "install", *places, *_LAYOUT, *guards, *words])
    except tools.ToolFailed as error:
        # The log is in the scratch folder, which is about to go.
        output = re.sub(r".*A complete log of this run.*", "", error.output)
        cause = str(error).partition("\n")[0]
        if guards and re.search(r"EALLOWGIT|\bgit (error|dep)|command false", output):
            cause = "it depends on a Git repository; if you trust it, add --allow-scripts:"
        raise tools.ToolFailed(cause, output) from None


def _manifest(folder: Path) -> _Manifest:
    path = folder / "package.json"
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig", "replace"), type=_Manifest)
    except msgspec.DecodeError as error:
        raise FetchFailed(shown(f"{path} is not valid: {error}")) from None


def _locked(folder: Path) -> dict[str, _Locked]:
    try:
        lock = msgspec.json.decode((folder / "package-lock.json").read_bytes(), type=_Lock)
    except msgspec.DecodeError:
        raise FetchFailed("npm's lock file cannot be read; npm 7 or later is needed") from None
    return {path: each for path, each in lock.packages.items() if path}


def _programs(folder: Path) -> dict[str, str]:
    manifest = _manifest(folder)
    named = {manifest.name: manifest.bin} if isinstance(manifest.bin, str) else manifest.bin
    return {os.path.basename(name): file for name, file in named.items()}


def _main_program(folder: Path) -> str:
    """As `npx` chooses: the only program, or else the one with the package's name."""
    programs, name = _programs(folder), os.path.basename(_manifest(folder).name)
    if len(set(programs.values())) == 1:
        return next(iter(programs))
    if name not in programs:
        offered = shown(", ".join(programs)) or "none"
        raise FetchFailed(
            f"it has no main program (it has {offered}); use `npx -p PACKAGE PROGRAM`"
        )
    return name


def _package(folder: Path) -> Package:
    manifest = _manifest(folder)
    return package("npm", manifest.name, manifest.version, _files(folder))


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """A package's own files. Its node_modules is left out, since npm decides what goes there."""
    for parent, folders, names in os.walk(folder):
        if parent == str(folder) and "node_modules" in folders:
            folders.remove("node_modules")
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                yield str(path.relative_to(folder)), path.read_bytes()
