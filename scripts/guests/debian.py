"""Downloads and unpacks Debian's packages for any architecture, with a private state for apt."""

import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """The address from which this machine takes Debian's main archive."""
    query = [
        "apt-get",
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Origin: Debian",
        "Label: Debian",
    ]
    if found := subprocess.check_output(query, text=True).split():
        return found[0]
    sys.exit("apt knows no mirror of Debian. Add one to its sources, and run `apt-get update`.")


class Archive:
    """One suite for one architecture. apt checks its signature, and takes nothing for installed."""

    def __init__(self, state: Path, suite: str, architecture: str) -> None:
        self._downloads = state / "archives"
        for folder in ("lists/partial", "archives/partial", "empty"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
        settings = {
            "Dir::State": state,
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::Etc::PreferencesParts": state / "empty",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",  # apt's own user cannot enter a private folder.
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Debug::NoLocking": "true",
        }
        self._options = [f"--option={name}={value}" for name, value in settings.items()]
        self._apt("apt-get", "update", "-qq", "--error-on=any")

    def with_dependencies(self, packages: Iterable[str]) -> list[Path]:
        self._apt("apt-get", "install", "-qq", "--download-only", *packages)
        return sorted(self._downloads.glob("*.deb"))

    def kernel(self, metapackage: str) -> Path:
        """The package of the kernel that `metapackage` stands for today."""
        (name,) = re.findall(
            r"Depends: (linux-image-\S+)", self._apt("apt-cache", "depends", metapackage)
        )
        self._apt("apt-get", "download", "-qq", name)
        (file,) = self._downloads.glob("linux-image-*.deb")
        return file

    def _apt(self, program: str, *words: str) -> str:
        command = [program, *self._options, *words]
        return subprocess.check_output(command, cwd=self._downloads, text=True)


def unpack(package: Path, folder: Path, without: Iterable[str] = ()) -> None:
    """Like `dpkg -x`, but /bin and its like stay links into /usr. No script of the package runs."""
    tar = ["tar", "--extract", "--keep-directory-symlink", "--same-permissions", "-C", folder]
    tar += [f"--exclude=./{path}" for path in without]
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as dpkg:
        subprocess.run(tar, stdin=dpkg.stdout, check=True)
    if dpkg.returncode:
        raise subprocess.CalledProcessError(dpkg.returncode, dpkg.args)
