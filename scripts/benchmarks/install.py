"""Install from a wheel, a git URL and with `uv tool`, and use each as a new user. Exit 1 on a miss.

Packages are fetched first. The rest happens with no network, outside the checkout, without
privileges, and in a folder that has packages of the same names as ours. The git URL gives the
last commit; the wheel is built from the files as they are.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import multiprocess

from tests.support import namespace
from tests.support.needs import TOP
from tests.support.world import NOBODY, Outcome, World, is_root

OLDEST = (3, 11)
ASK = """
import ensurepip, sys
print(*sys.version_info[:2], sys.base_prefix, sys._base_executable, sep="\\n")
"""
PIP = ("-I", "-m", "pip", "--quiet", "--disable-pip-version-check")
STEP_LIMIT = 600


class Miss(Exception):
    pass


class Python(NamedTuple):
    version: tuple[int, int]
    prefix: Path
    program: Path

    def __str__(self) -> str:
        return "{}.{}".format(*self.version)


def describe(program: str | Path) -> Python | None:
    """None if it does not run, is too old, or cannot make a virtual environment."""
    if not shutil.which(program):
        return None
    answer = subprocess.run([program, "-I", "-c", ASK], capture_output=True, text=True)
    if answer.returncode:
        return None
    major, minor, prefix, base = answer.stdout.splitlines()
    found = Python((int(major), int(minor)), Path(prefix).resolve(), Path(base).resolve())
    return found if found.version >= OLDEST else None


def oldest_and_newest() -> list[Python]:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]
    named = [path for folder in folders for path in folder.glob("python3.*")]
    programs = [path for path in named if re.fullmatch(r"python3\.\d\d", path.name)]
    found = {p.version: p for p in map(describe, [*programs, sys.executable]) if p}
    if OLDEST not in found:
        sys.exit("Python 3.11 is not on PATH or in pyenv; name the interpreters with --python")
    return [found[version] for version in sorted({OLDEST, max(found)})]


def fetch(scratch: Path, pythons: list[Python]) -> None:
    """Build the wheel, clone the repository, and gather all that pip will ask for."""

    def run(*command: object) -> None:
        subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr)

    run(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", scratch / "dist", ".")
    run("git", "clone", "--quiet", "--bare", "--no-local", ".", scratch / "repository.git")
    run(TOP / "scripts/tools", "uv")
    shutil.copy(TOP / ".tools/uv/bin/uv", scratch)
    builders = tomllib.loads(Path("pyproject.toml").read_text())["build-system"]["requires"]
    (wheel,) = (scratch / "dist").iterdir()
    for python in pythons:
        run(python.program, "-I", "-m", "venv", fetcher := scratch / f"fetcher-{python}")
        flags = ["--constraint", "scripts/pins.txt", "--wheel-dir", scratch / str(python)]
        run(fetcher / "bin/python", *PIP, "wheel", *flags, wheel, *builders)
        (scratch / str(python) / wheel.name).unlink()


def use(world: World, python: Python, source: str, scratch: Path) -> None:
    """Raises Miss."""
    venv = world.home / "venv"
    world.env["PATH"] = f"{venv}/bin:{Path(shutil.which('git') or '').parent}:/usr/bin:/bin"

    def run(*command: object, status: int = 0) -> Outcome:
        outcome = world.finish(world.spawn(command), STEP_LIMIT)
        if outcome.status != status:
            raise Miss(f"{' '.join(map(str, command))}\n{outcome}")
        return outcome

    def expect(holds: object, what: str, outcome: Outcome) -> None:
        if not holds:
            raise Miss(f"{what}\n{outcome}")

    for package in ("children", "probe", "receipts"):
        world.write(f"{package}/__init__.py", f"raise SystemExit('the decoy {package} was run')")
    given = world.path / "given"
    shutil.copytree(scratch / ("repository.git" if source == "git URL" else "dist"), given)
    wheels = shutil.copytree(scratch / str(python), world.path / "wheels")
    target = f"git+{given.as_uri()}" if source == "git URL" else next(given.iterdir())
    expect((user := run("id", "-u")).stdout.strip() != "0", "the user is root", user)
    offline = ("--no-index", "--find-links", wheels, target)
    if source == "wheel, with uv tool":
        uv = shutil.copy(scratch / "uv", world.path)
        run(uv, "tool", "install", "--python", python.program, *offline)
        probe = world.home / ".local/bin/genesis-probe"
    else:
        run(python.program, "-I", "-m", "venv", venv)
        run(venv / "bin/python", *PIP, "install", *offline)
        probe = venv / "bin/genesis-probe"

    flags = ("--receipt", world.receipt_file)
    flags += ("--private-report", world.report_file)
    rehearsed = run(probe, "rehearse", *flags)
    expect(rehearsed.receipt["oracle"]["revealed"], "the rehearsal revealed no oracle", rehearsed)
    ran_on = rehearsed.receipt["versions"]["programs"]["python"]
    expect(ran_on.startswith(f"{python}."), f"it ran on Python {ran_on}", rehearsed)
    page = run(probe, "receipts", "report", "latest", "--format", "html")
    expect(rehearsed.receipt["runId"] in page.stdout, "the report lacks its run", page)
    clean = run(probe, "run", *flags, "--", "sh", "-c", "echo kept >~/file && cat ~/file")
    expect(clean.stdout == "kept\n", "the command's output is missing", clean)
    leaky = run(probe, "run", *flags, "--", "sh", "-c", "echo lost >leak; true", status=1)
    caught = leaky.codes == {"OUTSIDE_WRITE"} and not (world.project / "leak").exists()
    expect(caught, "the leak was not both denied and named", leaky)
    kept = run(probe, "run", "--workspace", *flags, "--", "sh", "-c", "echo kept >leak")
    expect(not (world.project / "leak").exists(), "the workspace changed the project", kept)
    server = shutil.copy(TOP / "tests/support/servers/planted.py", world.project)
    audit = run(probe, "audit", "--format", "html", "--", python.program, server, "peek", status=1)
    expect("read-only-tool-wrote" in audit.stdout, "the audit's page lacks its concern", audit)
    expect(not world.roots(), "a root was left", run(probe, "conformance", "dot-dot"))


def installations(pythons: list[Python]) -> list[Path]:
    return [Path(sys.prefix), Path(sys.base_prefix), *(python.prefix for python in pythons)]


def try_all(scratch: Path, pythons: list[Python]) -> None:
    """In a process of its own, since it enters namespaces that cover /tmp and closed folders."""
    namespace.enter([scratch, *installations(pythons)])

    def attempt(python: Python, source: str) -> bool:
        with closing(World(NOBODY if is_root() else None)) as world:
            try:
                use(world, python, source, scratch)
            except (Miss, OSError, subprocess.TimeoutExpired) as miss:
                print(f"MISS Python {python}, from the {source}: {miss}", flush=True)
                return False
        print(f"ok   Python {python}, from the {source}", flush=True)
        return True

    cases = [(python, source) for python in pythons for source in ("wheel", "git URL")]
    cases.append((pythons[-1], "wheel, with uv tool"))
    with ThreadPoolExecutor(2) as threads:
        sys.exit(not all(list(threads.map(lambda case: attempt(*case), cases))))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/install-check", description=__doc__)
    parser.add_argument(
        "--python", action="append", help="use this one; by default 3.11 and the newest found"
    )
    named = {program: describe(program) for program in parser.parse_args().python or ()}
    for program, python in named.items():
        if python is None:
            parser.error(f"{program} is not Python 3.11 or newer with `venv`")
    pythons = [python for python in named.values() if python] or oldest_and_newest()
    namespace.enter_online(installations(pythons))
    with tempfile.TemporaryDirectory(prefix="install-") as folder:
        try:
            fetch(Path(folder), pythons)
        except subprocess.CalledProcessError as error:
            sys.exit(f"MISS {' '.join(error.cmd)}")
        user = multiprocess.get_context("fork").Process(
            target=try_all, args=(Path(folder), pythons)
        )
        user.start()
        user.join()
    return 1 if user.exitcode else 0


if __name__ == "__main__":
    sys.exit(main())
