"""Run the real rehearsal and the tests as on a machine that has never seen them. Exit 1 on a miss.

Root rehearses in this checkout. An ordinary user clones the last commit, and follows the README
with the system's own Python. That user exists only in a throw-away layer. Packages are fetched
first, and the rest sees loopback alone. Start it as root.
"""

import argparse
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import multiprocess
import orjson

from tests.support import namespace

NAME, SYSTEM_PYTHON = "newcomer", "/usr/bin/python3"
INSTALLED = [Path(sys.prefix), Path(sys.base_prefix)]
#: How the names of the variables begin that tell pip and npm how to reach a registry.
REGISTRY_SETTINGS = ("pip_", "npm_config_", "ssl_cert_", "node_extra_ca_certs")
PROXY_SETTINGS = ("http_proxy", "https_proxy", "no_proxy")
FETCH_APP = "from probe.genesis import neo; neo.fetch()"


class User(NamedTuple):
    uid: int
    home: Path
    checkout: Path
    path: str

    def run(self, *command: object, online: bool = False, quiet: bool = False) -> None:
        env = {"PATH": self.path, "LANG": "C.UTF-8", "HOME": str(self.home)}
        if online:
            wanted = REGISTRY_SETTINGS + PROXY_SETTINGS
            env |= {k: v for k, v in os.environ.items() if k.lower().startswith(wanted)}
            env["npm_config_cache"] = str(self.home / ".npm")
        words = [str(word) for word in command]
        who = {"user": self.uid, "group": self.uid, "extra_groups": []}
        output = subprocess.DEVNULL if quiet else None
        if subprocess.call(words, cwd=self.checkout, env=env, stdout=output, **who):
            sys.exit(f"failed: {' '.join(words)}")


def git(*words: object) -> str:
    return subprocess.check_output(["git", *map(str, words)], text=True).strip()


def add_user() -> User:
    """Give a new user an account, a home and a clone. /home must be covered already."""
    taken = {account.pw_uid for account in pwd.getpwall()}
    uid, home = next(n for n in count(2000) if n not in taken), Path("/home", NAME)
    rows = {"passwd": f"{NAME}:x:{uid}:{uid}::{home}:/bin/bash", "group": f"{NAME}:x:{uid}:"}
    for name, row in rows.items():
        copy, database = Path("/tmp", name), Path("/etc", name)
        copy.write_text(f"{database.read_text()}{row}\n")
        namespace.bind(copy, database)
    home.mkdir(mode=0o700)
    git("clone", "--quiet", "--no-local", ".", clone := home / "genesis-probe")
    subprocess.run(["chown", "-hR", f"{uid}:{uid}", home], check=True)
    node = os.path.dirname(shutil.which("npm") or SYSTEM_PYTHON)
    return User(uid, home, clone, f"{os.path.dirname(SYSTEM_PYTHON)}:/bin:{node}")


def refuse_user_namespaces() -> None:
    """The kernel refuses them in a chroot, even in one that shows the same files."""
    namespace.bind(Path("/"), mirror := Path(tempfile.mkdtemp()))
    os.chroot(mirror)


def rehearse(user: User) -> None:
    user.run("scripts/rehearse", "--help", online=True, quiet=True)
    user.run(".venv/bin/python", "-c", FETCH_APP, online=True)
    file, commit = user.home / "bigdata.json", git("rev-parse", "HEAD")
    namespace.enter(INSTALLED, writable=[user.home])
    user.run("scripts/rehearse", "--app", "bigdata", "--receipt", file, "--private-report", "-")
    # Sound, a success at level confined, isolated, and for this very commit, clean.
    policy = ["--policy", "isolation", "--commit", commit]
    user.run(".venv/bin/genesis-probe", "receipts", "accept", *policy, f"receipt={file}")
    receipt = orjson.loads(file.read_bytes())
    attested = {child["name"] for child in receipt["children"] if child["evidence"] == "both"}
    assert (receipt["app"], attested) == ("bigdata", {"bridge", "server"})
    assert (receipt["versions"]["commit"], receipt["versions"]["clean"]) == (commit, True)
    assert receipt["diagnostics"]["diagnosticPathsIsolated"] is True


def test(user: User, arguments: list[str], *, user_namespaces: bool) -> None:
    user.run("scripts/test", "--version", online=True, quiet=True)
    namespace.enter(INSTALLED, writable=[user.home])
    if not user_namespaces:
        refuse_user_namespaces()
    user.run("scripts/test", *arguments)


def passes(name: str, work: Callable[[], None]) -> bool:
    """Each part has a process of its own, since it leaves the network for good."""
    print(f"---- {name}", flush=True)
    process = multiprocess.get_context("fork").Process(target=work)
    process.start()
    process.join()
    print(f"{'MISS' if process.exitcode else 'ok  '} {name}", flush=True)
    return not process.exitcode


def main() -> int:
    parts: dict[str, Callable[[], None]] = {
        "root-rehearsal": lambda: rehearse(root),
        "user-rehearsal": lambda: rehearse(user),
        "user-tests": lambda: test(user, arguments.pytest, user_namespaces=True),
        "user-tests-no-namespaces": lambda: test(user, arguments.pytest, user_namespaces=False),
    }
    parser = argparse.ArgumentParser(prog="scripts/fresh-check", description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run just this part")
    parser.add_argument("pytest", nargs="*", help="after `--`, arguments for scripts/test")
    arguments = parser.parse_args()
    if os.geteuid() != 0 or not namespace.enter_online(INSTALLED):
        sys.exit("scripts/fresh-check needs root, with the right to make namespaces.")
    os.umask(0o022)
    with namespace.covered("/home", without=[NAME]):
        root = User(0, Path(tempfile.mkdtemp()), namespace.CHECKOUT, os.environ["PATH"])
        user = add_user()
        held = [passes(name, parts[name]) for name in arguments.only or parts]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
