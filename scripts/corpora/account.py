"""The ordinary user who runs the corpus. The account exists only inside the layer."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import namespace

NAME, UID = "developer", 2461  # The number is fixed, since it owns the files of the cached home.
HOME = Path("/home", NAME)
#: What the user's shell profile would put on PATH, ahead of the system's folders.
OWN_PROGRAMS = (
    ".local/bin",
    ".cargo/bin",
    ".nvm/versions/node/v22.22.3/bin",
    ".rbenv/shims",
    ".rbenv/bin",
    ".gem/ruby/3.4.0/bin",
    "sdk/go/bin",
    "go/bin",
    "micromamba/envs/dev/bin",
)


def environment() -> dict[str, str]:
    """The variables of the user's login shell. None comes from the caller."""
    path = [*(str(HOME / folder) for folder in OWN_PROGRAMS), "/usr/local/bin", "/usr/bin", "/bin"]
    return {
        "HOME": str(HOME),
        "USER": NAME,
        "LOGNAME": NAME,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "PATH": ":".join(path),
        "NVM_DIR": str(HOME / ".nvm"),
    }


def as_user(*command: str) -> list[str]:
    """The words that run `command` as the user, in a process namespace that ends with it.

    So no daemon outlives its command. A shell is process 1, and reaps orphans as init would.
    """
    alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    init = ["sh", "-c", '"$@"; exit', "sh"]
    user = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
    return [*alone, *init, *user, *command]


@contextmanager
def added() -> Iterator[None]:
    """Add the account, with an empty folder on which to mount its home."""
    with namespace.covered("/home", without=[NAME]):
        HOME.mkdir()
        rows = {"passwd": f"{NAME}:x:{UID}:{UID}::{HOME}:/bin/bash", "group": f"{NAME}:x:{UID}:"}
        copies = Path(tempfile.mkdtemp(dir="/dev/shm"))
        for name, row in rows.items():
            database = Path("/etc", name)
            (copies / name).write_text(f"{row}\n{database.read_text()}")
            namespace.bind(copies / name, database)
        yield
