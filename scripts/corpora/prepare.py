"""Builds the user's home under .tools/corpus, running only the recipes that have changed."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from scripts.benchmarks.fresh import INSTALLED, PROXY_SETTINGS, REGISTRY_SETTINGS
from scripts.corpora import account, forked
from scripts.corpora.recipe import COMMON, FOLDER, Recipe
from tests.support import namespace

CACHE = (namespace.CHECKOUT / ".tools").resolve() / "corpus"
PREPARED_HOME, STAMPS = CACHE / "home", CACHE / "stamps"
ONLINE_SETTINGS = (*REGISTRY_SETTINGS, *PROXY_SETTINGS, "requests_ca_bundle", "curl_ca_bundle")


@contextmanager
def prepared(recipes: list[Recipe]) -> Iterator[None]:
    """Bring the home up to date, and keep other runs from changing it while it is in use."""
    _install({package for recipe in recipes for package in recipe.debian})
    for folder in (STAMPS, PREPARED_HOME):
        folder.mkdir(parents=True, exist_ok=True)
    os.chown(PREPARED_HOME, account.UID, account.UID)
    lock = os.open(CACHE, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if not all(map(_is_current, recipes)):
            fcntl.flock(lock, fcntl.LOCK_EX)
            _update([recipe for recipe in recipes if not _is_current(recipe)])
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
    finally:
        os.close(lock)


def _is_current(recipe: Recipe) -> bool:
    stamp = STAMPS / recipe.name
    return stamp.exists() and stamp.read_text() == recipe.digest


def _install(packages: set[str]) -> None:
    query = ["dpkg-query", "--show", "--showformat", "${Package} ${db:Status-Status}\n"]
    listed = subprocess.check_output(query, text=True).splitlines()
    if missing := sorted(name for name in packages if f"{name} installed" not in listed):
        print(f"Installing Debian's {', '.join(missing)} ...", file=sys.stderr)
        _apt("update")
        _apt("install", "--yes", *missing)


def _apt(*words: str) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    if subprocess.call(["apt-get", "-qq", *words], env=env, stdout=subprocess.DEVNULL):
        sys.exit(f"failed: apt-get {' '.join(words)}")


def _update(recipes: list[Recipe]) -> None:
    _apt("update")  # Recipes download Debian's sources of libraries.
    for recipe in recipes:
        (STAMPS / recipe.name).unlink(missing_ok=True)
        started = time.monotonic()
        if failure := forked.call(partial(_follow, recipe)):
            sys.exit(f"{failure}\nThe recipe {recipe.script} failed.")
        (STAMPS / recipe.name).write_text(recipe.digest)
        print(f"Prepared {recipe.name} in {time.monotonic() - started:.0f} s", file=sys.stderr)


def _follow(recipe: Recipe) -> str | None:
    """Run both halves of a recipe as the user. Returns the output of one that fails."""
    online = {k: v for k, v in os.environ.items() if k.lower().startswith(ONLINE_SETTINGS)}
    online.pop("npm_config_cache", None)
    micromamba, rustup = shutil.which("micromamba"), shutil.which("rustup")
    if not namespace.enter_online(INSTALLED):
        sys.exit("scripts/corpus needs the right to make namespaces.")
    with account.added():
        namespace.bind(PREPARED_HOME, account.HOME)
        subprocess.run(["mount", "-n", "-o", "remount,bind,rw", account.HOME], check=True)
        # These may lie in a folder that is closed to the user.
        shutil.copytree(FOLDER, "/tmp/recipes")
        for program in filter(None, (micromamba, rustup)):
            shutil.copy(program, "/tmp/recipes")
        if failure := _call(recipe, "fetch", online):
            return failure
        namespace.loopback_only()
        return _call(recipe, "build", {})


def _call(recipe: Recipe, function: str, settings: dict[str, str]) -> str | None:
    script = f". $recipes/{COMMON.name}; . $recipes/{recipe.script.name}; {function}"
    done = subprocess.run(
        account.as_user("bash", "-euxo", "pipefail", "-c", script),
        cwd=account.HOME,
        env=account.environment() | settings | {"recipes": "/tmp/recipes"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    return "\n".join(done.stdout.splitlines()[-40:]) if done.returncode else None
