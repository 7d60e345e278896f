"""Builds a child's environment from a short list of what may pass, never of what may not."""

import os
from collections.abc import Mapping

from probe.containment import within
from probe.root import layout
from probe.rules import caches

INHERITED = ("PATH", "LANG", "TERM", "TZ", "VIRTUAL_ENV")
#: Switches for writes and update checks that nobody asked for.
QUIET = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "npm_config_update_notifier": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}


def build(root: str, cwd: str, own: Mapping[str, str]) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if k in INHERITED or k.startswith("LC_")}
    cache = f"{root}/{layout.XDG['XDG_CACHE_HOME']}"
    env |= {name: f"{root}/{folder}" for name, folder in layout.XDG.items()}
    env |= {name: f"{cache}/{folder}" for name, folder in caches.MOVED.items()}
    env |= {"HOME": f"{root}/{layout.HOME}", "TMPDIR": f"{root}/{layout.TMP}", "PWD": cwd}
    env["JOBLIB_TEMP_FOLDER"] = env["TMPDIR"]  # It would make a folder in /dev/shm.
    # Git must not climb from the root into a checkout that happens to hold it.
    env["GIT_CEILING_DIRECTORIES"] = os.path.dirname(root) if within(cwd, root) else root
    env |= {**QUIET, **own, "PROBE_ROOT": root}
    return env
