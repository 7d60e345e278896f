"""Reads and checks the outside party's bearer: 32 random bytes as unpadded base64url."""

import os
import re
from pathlib import Path

from receipts import jsonio
from receipts.errors import InputError

FORM = re.compile(r"[A-Za-z0-9_-]{43}")
#: A random bearer has about 31 different characters. Fewer than this, or a run of `REPEAT`
#: characters twice, happens by chance less than once in 10^11.
MIN_VARIETY = 14
REPEAT = 8
MAKE_ONE = "make one with `python3 -c 'import secrets; print(secrets.token_urlsafe(32))'`"


def from_env(name: str) -> str:
    if not (token := os.environ.get(name)):
        # The argument is not shown, in case it is the token itself.
        raise InputError(
            "the variable that --bearer-env names is unset or empty; give its name, not its value"
        )
    return _well_formed(token, f"the bearer in {name}")


def from_file(path: Path) -> str:
    token = jsonio.decode_text(jsonio.read_bytes(path)).strip()
    return _well_formed(token, f"the bearer in {path}")


def require_strong(token: str) -> None:
    runs = [token[start : start + REPEAT] for start in range(len(token) - REPEAT + 1)]
    if len(set(token)) < MIN_VARIETY or len(set(runs)) < len(runs):
        raise InputError(f"the bearer is weak, since it repeats itself; {MAKE_ONE}")


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"--bearer-file {path} exists; name a new file, which the run will write")
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"--bearer-file {path}: {path.parent} is not a folder you can write to")


def create(path: Path) -> int:
    """Open a new file that only its owner can read. Never an existing one, nor through a link."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def _well_formed(token: str, what: str) -> str:
    if not FORM.fullmatch(token):
        raise InputError(
            f"{what} is weak or malformed: it must be 32 random bytes as unpadded base64url "
            f"(43 characters); {MAKE_ONE}"
        )
    return token
