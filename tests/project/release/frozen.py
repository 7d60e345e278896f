"""Finds the files that release 0.1.0 left behind, and sums up what a command did.

Everything in `0.1.0/` was copied from that release or written by it. Never edit it.

| File | Origin |
|---|---|
| `surface.txt` | the output of `surface.py` |
| `commands.json` | for each command line, the `behaviour` that it had in a furnished world |
| `examples/`, `attest.py`, `attest.mjs` | copies |
| `init-*.toml` | `init`, given `mcp.json` or the command in the plan |
| `receipt.schema.json` | `receipts schema` |
| `test.pub`, `signed*.json` | `receipts keygen` with the seed below, and `run --sign` |
| `lease.jsonl`, `abandoned.json` | a run whose runner and warden were killed |

In the lease, the scratch folder, the root's identity and the boot id became `@NAMES@`.
"""

import base64
import hashlib
import json
import shlex
import shutil
from pathlib import Path

from tests.support.needs import TOP

RELEASE = Path(__file__).with_name("0.1.0")
#: Of a made-up key that protects nothing.
SEED = hashlib.sha256(b"genesis-probe release test").digest()
#: RFC 8410: an Ed25519 key in PKCS #8 is these bytes, then the seed.
PKCS8_PREFIX = bytes.fromhex("302e020100300506032b657004220420")


def furnish(world):
    shutil.copytree(RELEASE, world.project, dirs_exist_ok=True)
    shutil.copytree(TOP / "tests/receipts/schema-1", world.project / "receipts-1")
    body = base64.b64encode(PKCS8_PREFIX + SEED).decode()
    pem = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"
    world.write("test.key", pem).chmod(0o600)
    world.env["TOKEN"] = "made-up-token-0123456789"
    return world


def behaviour(world, line):
    """Run a command line. Gives what a script could rely on, and the outcome itself."""
    words = shlex.split(line)
    outcome = (world.run if words[0] in ("run", "rehearse") else world.cli)(*words)
    keys = set()
    if "--json" in words:
        keys = key_paths(json.loads(outcome.stdout))
    elif "--events" in words:
        for event in map(json.loads, outcome.stdout.splitlines()):
            kind = event.pop("type")
            # The receipt's own keys are held by its schema.
            keys |= {kind} if kind == "GENESIS_PROBE_RECEIPT" else key_paths({kind: event})
    error = outcome.receipt and outcome.error and " in ".join(outcome.error)
    return {"status": outcome.status, "error": error, "keys": sorted(keys)}, outcome


def key_paths(value):
    """The dotted name of every key in a JSON value."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item)}
    if isinstance(value, dict):
        return {*value, *(f"{key}.{path}" for key in value for path in key_paths(value[key]))}
    return set()
