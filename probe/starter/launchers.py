"""Warns of launchers, such as `npx`, that cannot work in a run, and says what to do instead."""

import os
from collections.abc import Sequence

_NO_NETWORK = "cannot download in a run, which has a fresh home and no network"
_FETCH = f"{_NO_NETWORK}. Run `genesis-probe fetch` on the plan first."
_NPM = f"{_NO_NETWORK}. Install the package first (`npm install`) in the folder that `cwd` names."
_PIP = f"{_NO_NETWORK}. Install the package first, and run its own command."
_DAEMON = "hands the work to a daemon, where nothing is observed. Run the program itself."
_CAUTIONS = {
    ("npx",): _FETCH,
    ("bunx",): _NPM,
    ("pnpm", "dlx"): _PIP,
    ("yarn", "dlx"): _PIP,
    ("uvx",): _FETCH,
    ("uv", "tool"): _FETCH,
    ("pipx", "run"): _FETCH,
    ("docker",): _DAEMON,
    ("podman",): _DAEMON,
}


def is_own_traffic(program: str) -> bool:
    """Whether a program that used the network is a launcher, and not what a launcher started."""
    return program in ("npm", "bun", "uv", "pip", *(start[0] for start in _CAUTIONS))


def caution(command: Sequence[str]) -> str | None:
    words = (os.path.basename(command[0]), *command[1:2])
    for start, text in _CAUTIONS.items():
        if words[: len(start)] == start:
            return f"`{' '.join(start)}` {text}"
    return None
