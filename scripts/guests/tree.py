"""Packs the working tree as it is now, installed as in `.venv`, with the job for a guest."""

import io
import os
import shlex
import subprocess
import tarfile
from collections.abc import Iterator, Sequence
from importlib import metadata, util
from pathlib import Path

from scripts.guests.catalog import CHECKOUT, SITE_PACKAGES, UID, USER
from tests.support.namespace import CHECKOUT as TOP

#: How many times as long as usual a test waits, since emulation is that much slower.
PATIENCE = 10


def pack(file: Path, command: Sequence[str], as_root: bool) -> None:
    with tarfile.open(file, "w", format=tarfile.GNU_FORMAT) as archive:
        for path in _sources():
            archive.add(path, f"{CHECKOUT[1:]}/{path.relative_to(TOP)}", recursive=False)
        for name, data in (*_installed(), ("/job", _job(command, as_root).encode())):
            member = tarfile.TarInfo(os.path.normpath(name)[1:])
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))


def _sources() -> Iterator[Path]:
    """What Git tracks or would track, and its bytecode."""
    query = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(query, cwd=TOP).split(b"\0"):
        if (path := TOP / os.fsdecode(name)).is_file():
            yield path
            if path.suffix == ".py" and (code := Path(util.cache_from_source(path))).exists():
                yield code


def _installed() -> Iterator[tuple[str, bytes]]:
    """Our editable install and pytest's command, with the guest's paths in place of ours."""
    files = [file for file in metadata.files("genesis-probe") or () if file.suffix != ".pyc"]
    files += [file for file in metadata.files("pytest") or () if file.match("bin/pytest")]
    for file in files:
        yield f"{SITE_PACKAGES}/{file}", file.read_binary().replace(bytes(TOP), CHECKOUT.encode())


def _job(command: Sequence[str], as_root: bool) -> str:
    uid, name, home = (0, "root", "/root") if as_root else (UID, USER, f"/home/{USER}")
    variables = [f"HOME={home}", f"USER={name}", "LANG=C.UTF-8", f"PROBE_TESTS_PATIENCE={PATIENCE}"]
    variables += [f"PATH={CHECKOUT}/.venv/bin:/usr/bin:/usr/sbin"]
    user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    return f"""set -e
        install -d -m 700 -o {UID} -g {UID} /home/{USER}
        cd {CHECKOUT}
        chown {UID}:{UID} .venv
        find . -path ./.venv -prune -o -exec chown -h {UID}:{UID} {{}} +
        exec {shlex.join(["env", "-i", *variables, *user, *command])}
    """
