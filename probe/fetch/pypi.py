"""Installs the packages of a `uvx`, `uv run` or `pipx run` launch, with uv or pip.

Python runs the .pth files of an environment as it starts. So once a package is in place, the
environment's own interpreter is never started.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from probe.fetch import tools, wheels
from probe.fetch.interpreter import BARE, make_environment
from probe.fetch.launch import Launch, shown
from probe.fetch.model import Fetched, FetchFailed, Job, Package
from probe.fetch.project import REQUIREMENT, canonical, needs_of, unmanaged_environment
from probe.root.walk import erase

#: pip builds a dependency that is given by URL despite --only-binary. A build is a second Python
#: process in the environment, and this .pth file ends every one but the first, which is pip.
_NO_BUILDS = (
    "import os; me = str(os.getpid()); os.environ.setdefault('FETCHING_PIP', me) == me"
    " or (os.write(2, b'building from source is disabled\\n'), os._exit(1))\n"
)
_NEEDS_BUILD = re.compile(r"(?i)building (from source|source distributions)[\w\s]* is disabled")
_NEEDS_PYTHON = re.compile(r"(?:Python\s*|not in ')(?:<[\d.]+,)?(>=\s?3\.\d+)")


class PyPI:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.needs = launch, needs_of(launch)
        needs = self.needs
        self.requirements = sorted({*needs.requirements, *needs.development})
        self.python = re.sub(r"^c?python[@-]?", "", launch.python) or needs.python
        self.unsafe = [each for each in self.requirements if not REQUIREMENT.fullmatch(each)]
        if "/" in self.python:
            self.python = os.path.join(launch.cwd, self.python)
            self.unsafe.append(self.python)
        self.exact = all(map(self._is_exact, self.requirements))
        wanted = (sorted(needs.requirements), needs.development, needs.locked, needs.own)
        self.identity = repr(("pypi", wanted, self.python))

    def resolve(self, job: Job) -> str:
        uv = tools.which("uv")
        try:
            self._fill(job, self.python, uv)
        except tools.ToolFailed as error:
            # Like uvx, change to a newer Python if the package asks for one.
            if self.python or not (floors := _NEEDS_PYTHON.findall(error.output)):
                raise
            erase(str(job.folder))
            try:
                self._fill(job, floors[-1], uv)
            except FetchFailed as again:
                raise FetchFailed(f"{error}\nwith a newer Python: {again}") from None
        found = sorted(wheels.installed(job.folder).items())
        chosen = [(name, each.version, wheels.origin(each)) for name, each in found]
        return repr((self.interpreter, chosen, self._packages(job.folder)))

    def finish(self, job: Job) -> list[Package]:
        packages = self._packages(job.folder)
        wheels.add_own(job.folder, self.needs.own)
        job.say("compiling")
        words = ("-m", "compileall", "-qq", "-j0", wheels.site(job.folder))
        with suppress(tools.ToolFailed):  # packages ship templates that are not valid Python
            tools.run(job, "Python", [self.interpreter, *BARE, *words])
        return packages

    def fetched(self, folder: Path, packages: list[Package]) -> Fetched:
        command = self.launch.command or self._main(folder)
        env = {wheels.SOURCES: os.pathsep.join(self.needs.sources)} if self.needs.sources else {}
        return _started(self.launch, command, folder, env, packages)

    def _is_exact(self, requirement: str) -> bool:
        if not (match := REQUIREMENT.fullmatch(requirement)):
            return False
        pinned = re.fullmatch(r"\s*===?\s*[\w.+!-]+\s*", match["bounds"])
        return bool(pinned) or canonical(match["name"]) in self.needs.locked

    def _fill(self, job: Job, python: str, uv: str | None) -> None:
        self.interpreter = make_environment(job, python, uv)
        if not self.requirements:
            return
        pins = job.scratch / "pins.txt"
        pins.write_text("".join(f"{name}=={pin}\n" for name, pin in self.needs.locked.items()))
        words = [*(["--constraint", pins.as_uri()] if self.needs.locked else [])]
        words += ["--", *self.requirements]
        # pipx reads pip's settings, so its users have their registry there.
        uv = None if self.launch.launcher == "pipx run" else uv
        job.say(f"installing with {'uv' if uv else 'pip'}")
        try:
            _with_uv(job, uv, words) if uv else _with_pip(job, self.interpreter, words)
        except tools.ToolFailed as error:
            if job.allow_scripts:
                raise
            if _NEEDS_BUILD.search(" ".join(error.output.split())):
                cause = "a package must be built from source; if you trust it, add --allow-scripts:"
            elif "No matching distribution" in error.output:
                cause = (
                    "pip found no wheel; if there is only source code, --allow-scripts builds it:"
                )
            else:
                raise
            raise tools.ToolFailed(cause, error.output) from None

    def _packages(self, folder: Path) -> list[Package]:
        """Those that were asked for. One that was asked for by URL has no name to go by."""
        matches = map(REQUIREMENT.fullmatch, self.needs.requirements)
        names = {canonical(match["name"]) for match in matches if match}
        found = sorted(wheels.installed(folder).items())
        return [
            wheels.described(each) for name, each in found if name in names or wheels.origin(each)
        ]

    def _main(self, folder: Path) -> str:
        """The program with the first package's name, or else its only one."""
        found, first = wheels.installed(folder), self.launch.specs[0]
        if match := REQUIREMENT.fullmatch(first):
            name = canonical(match["name"])
        elif os.path.isabs(first) and self.needs.own:
            name = canonical(self.needs.own[0].name)
        else:
            name = next((name for name, each in found.items() if wheels.origin(each)), "")
        offered = wheels.programs(found[name]) if name in found else []
        offered += [s for own in self.needs.own if canonical(own.name) == name for s in own.scripts]
        chosen = [program for program in offered if canonical(program) == name] or offered
        if len(chosen) != 1:
            flag = "--spec" if self.launch.launcher == "pipx run" else "--from"
            raise FetchFailed(
                f"it has no main program (it has {shown(', '.join(sorted(offered))) or 'none'}); "
                f"use `{self.launch.launcher} {flag} PACKAGE PROGRAM`"
            )
        return chosen[0]


def in_project(launch: Launch) -> Fetched | None:
    folder = unmanaged_environment(launch)
    return _started(launch, launch.command, folder, {}, []) if folder else None


def _started(
    launch: Launch, command: str, folder: Path, env: dict[str, str], packages: list[Package]
) -> Fetched:
    programs = folder / "bin"
    if launch.kind == "program":
        program = [tools.program(launch, command, programs)]
    else:
        program = [str(programs / "python"), *["-m"] * (launch.kind == "module"), command]
    if launch.launcher == "uv run":
        env = env | {"VIRTUAL_ENV": str(folder)}
    cwd = launch.cwd if launch.moved else None
    return Fetched(program, env, [str(programs)], cwd, str(folder), packages)


def _with_uv(job: Job, uv: str, words: list[str]) -> None:
    flags = ["--link-mode=copy", "--no-compile-bytecode", "--refresh", "--no-progress"]
    flags += [] if job.allow_scripts else ["--no-build"]
    tools.run(job, "uv", [uv, "pip", "install", f"--python={job.folder}", *flags, *words])


def _with_pip(job: Job, interpreter: str, words: list[str]) -> None:
    """pip runs in the environment, so it installs elsewhere, where it can import no package."""
    if not (pip := tools.which("pip3") or tools.which("pip")):
        tools.run(job, "venv", [interpreter, *BARE, "-m", "venv", job.scratch / "pip"])
        pip = str(job.scratch / "pip/bin/pip")
    stage, guard = job.scratch / "stage", wheels.site(job.folder) / "_no_builds.pth"
    flags = [f"--root={stage}", "--no-user", "--no-compile", "--no-input", "--quiet"]
    flags += ["--disable-pip-version-check", "--no-warn-script-location"]
    if not job.allow_scripts:
        guard.write_text(_NO_BUILDS)
        flags.append("--only-binary=:all:")
    tools.run(job, "pip", [pip, f"--python={job.folder}/bin/python", "install", *flags, *words])
    guard.unlink(missing_ok=True)
    if (staged := stage / job.folder.relative_to("/")).exists():
        shutil.copytree(staged, job.folder, copy_function=os.replace, dirs_exist_ok=True)
