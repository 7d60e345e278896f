"""Makes a Git bundle of the reviewed artifacts, with one commit for each round.

It is made from the bytes that were reviewed, in a repository of its own: the agents' repository
could hold hooks, and is never opened. The commits have no time, and one thread packs them, so that
the same rounds give the same bytes.
"""

import io
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from probe.agents import tree
from probe.agents.threads import Refused
from probe.agents.tree import Tree
from receipts.codes import Code

BRANCH = "relay"


@dataclass(frozen=True)
class Commit:
    """`files` is the whole tree, by path from the workspace."""

    files: Tree
    message: str


def build(scratch: Path, commits: Sequence[Commit]) -> bytes:
    """Make the bundle under the new folder `scratch`, and verify it there."""
    scratch.mkdir(mode=0o700)
    _git(scratch, "init", "--bare", "--template=", f"--initial-branch={BRANCH}", "source")
    _git(scratch, "--git-dir=source", "fast-import", stdin=b"".join(map(_import, commits)))
    pack = ("-c", "pack.threads=1", "bundle", "create", "relay.bundle", "HEAD", BRANCH)
    _git(scratch, "--git-dir=source", *pack)
    verify(scratch, commits)
    return (scratch / "relay.bundle").read_bytes()


def verify(scratch: Path, commits: Sequence[Commit]) -> None:
    """Check that a clone of `scratch/relay.bundle` is sound, and holds exactly `commits`."""
    _git(scratch, "clone", "--bare", "--template=", "relay.bundle", "clone")
    clone = "--git-dir=clone"
    _git(scratch, clone, "bundle", "verify", "relay.bundle")
    _git(scratch, clone, "fsck", "--full")
    history = _git(scratch, clone, "rev-list", "--reverse", BRANCH).decode().split()
    found = []
    for commit in history:
        listing = _git(scratch, clone, "ls-tree", "-rz", commit).split(b"\0")[:-1]
        entries = [
            (*entry.split(b"\t", 1)[0].split(), entry.split(b"\t", 1)[1]) for entry in listing
        ]
        ids = b"".join(entry[2] + b"\n" for entry in entries)
        blobs = io.BytesIO(_git(scratch, clone, "cat-file", "--batch=%(objectsize)", stdin=ids))
        files = {}
        for mode, _, _, name in entries:
            data = blobs.read(int(blobs.readline()) + 1)[:-1]
            files[name.decode()] = tree.File(data, mode == b"100755")
        found.append(files)
    if found != [commit.files for commit in commits]:
        raise Refused(Code.STEP_FAILED, "the Git bundle does not hold what was reviewed")


def _import(commit: Commit) -> bytes:
    """One commit in the format of git-fast-import(1)."""
    parts = [
        b"commit refs/heads/%b\n" % BRANCH.encode(),
        b"committer genesis-probe <> 0 +0000\n",
        _data(commit.message.encode()),
        b"deleteall\n",
    ]
    for name, file in commit.files.items():
        quoted = name.encode().replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        mode = b"100755" if file.executable else b"100644"
        parts += (b'M %b inline "%b"\n' % (mode, quoted), _data(file.data))
    return b"".join(parts)


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _git(scratch: Path, *words: str, stdin: bytes = b"") -> bytes:
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(scratch.parent),
        "TMPDIR": str(scratch),
    }
    done = subprocess.run(
        ["git", *words], cwd=scratch, env=environment, input=stdin, capture_output=True
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:]
        raise Refused(Code.STEP_FAILED, f"the Git bundle could not be made and verified: {reason}")
    return done.stdout
