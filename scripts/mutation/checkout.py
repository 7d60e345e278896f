"""The checkout: which files have changed, the copy that tests run in, and the cache."""

import ast
import compileall
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

from scripts.mutation import instrument, scope, switch
from scripts.mutation.mutants import Mutant, mutants_of
from scripts.mutation.pool import Result

CACHE = Path(".mutation-cache.json")
_UNCOPIED = shutil.ignore_patterns(".git", ".venv", ".tools", "__pycache__", ".*cache*", "dist")


def changed_since(revision: str) -> list[str]:
    """Raises CalledProcessError if Git does not know the revision."""
    changed = _git("diff", "--name-only", "--relative", revision, "--")
    return changed + _git("ls-files", "--others", "--exclude-standard")


def default_changes(files: list[str]) -> list[str]:
    """What differs from `main`; failing that, the last commit that changed any of `files`."""
    mains = _git("for-each-ref", "--format=%(refname)", "refs/heads/main", "refs/remotes/*/main")
    (base,) = _git("merge-base", "HEAD", mains[0]) if mains else ["HEAD"]
    if own := sorted(set(changed_since(base)) & set(files)):
        return own
    return _git("log", "-1", "--no-merges", "--format=", "--name-only", "--relative", "--", *files)


def _git(*words: str) -> list[str]:
    done = subprocess.run(["git", *words], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def prepare(copy: Path) -> list[Mutant]:
    """Copy the checkout, with every mutant in it. A mutant's position is its number."""
    shutil.copytree(".", copy, symlinks=True, ignore=_UNCOPIED)
    shutil.copy(switch.__file__, copy / f"{instrument.SWITCH}.py")
    compileall.compile_dir(copy, quiet=2)
    mutants: list[Mutant] = []
    for file in filter(scope.in_scope, scope.modules(copy)):
        module = ast.parse((copy / file).read_bytes())
        own = dict(enumerate(mutants_of(file, module), len(mutants)))
        instrument.install(copy / file, instrument.compiled(file, module, own))
        mutants += own.values()
    return mutants


class Cache:
    """Each mutant's last killer, which is only a hint, and what each unchanged test reaches."""

    def __init__(self, copy: Path) -> None:
        self._copy = copy
        shared = [p for p in sorted(copy.rglob("*.py")) if not p.name.startswith("test_")]
        self._shared = hashlib.sha256(b"".join(map(Path.read_bytes, shared))).digest()
        try:
            self.killers, tests = json.loads(CACHE.read_text())
        except (FileNotFoundError, ValueError):
            self.killers, tests = {}, {}
        self.known = {
            test: Result(*row) for test, (key, row) in tests.items() if key == self._key(test)
        }

    def save(self) -> None:
        passed = {test: row for test, row in self.known.items() if row.outcome == "passed"}
        tests = {test: (self._key(test), row) for test, row in passed.items()}
        CACHE.write_text(json.dumps([self.killers, tests]))

    def _key(self, test: str) -> str:
        file = self._copy / test.partition("::")[0]
        return hashlib.sha256(self._shared + file.read_bytes()).hexdigest() if file.exists() else ""
