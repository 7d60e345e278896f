"""Gives an audit's concerns and drift as SARIF 2.1.0, for code scanning."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from probe.audit.model import MEANINGS, NO_JAIL, Server
from probe.audit.render import words
from receipts import jsonio
from receipts.version import VERSION

_RULES = {
    **{str(kind): meaning for kind, meaning in MEANINGS.items()},
    "drift": "A server differs from the lock.",
    "not-audited": "A server could not be audited.",
}


def render(servers: dict[str, Server], source: Path | None) -> str:
    """Each result points at its server's line in `source`."""
    lines = jsonio.decode_text(jsonio.read_bytes(source)).splitlines() if source else []
    results = []
    for name, server in servers.items():
        named = re.compile(rf"""["'.]{re.escape(name)}["']?\s*[:\]]""").search
        line = next((number for number, text in enumerate(lines, 1) if named(text)), 1)
        for rule, text, reviewed in _results(server):
            result = _result(rule, f"{name}: {text}", reviewed)
            place: dict[str, Any] = {"logicalLocations": [{"name": words.visible(name)}]}
            if source:
                file = {"uri": quote(os.fsencode(os.path.relpath(source)))}
                place["physicalLocation"] = {
                    "artifactLocation": file,
                    "region": {"startLine": line},
                }
            results.append(result | {"locations": [place]})
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()]
    driver = {"name": "genesis-probe", "version": VERSION, "rules": rules}
    ran = {"executionSuccessful": all(server.status != "failed" for server in servers.values())}
    run = {"tool": {"driver": driver | {"fullDescription": {"text": NO_JAIL}}}}
    log = {"version": "2.1.0", "runs": [run | {"invocations": [ran], "results": results}]}
    return orjson.dumps(log, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


def _results(server: Server) -> Iterator[tuple[str, str, bool]]:
    for reviewed in (False, True):
        sights = (sight for sight in server.evidence if sight.reviewed == reviewed)
        for kind, tool, seen in words.concerns(sights):
            yield kind, f"{words.short(tool, 64)}: {words.some(seen, 5)}", reviewed
    for change in server.drift:
        yield "drift", f"{words.drift_title(change)}: {words.some(change.diff, 5)}", False
    if server.status == "failed":
        yield "not-audited", words.short(server.reason, 500), False


def _result(rule: str, text: str, reviewed: bool) -> dict[str, Any]:
    # In a message, brackets make a link and braces a placeholder.
    inert = (
        re.sub(r"[\\\[\]]", r"\\\g<0>", words.visible(text)).replace("{", "{{").replace("}", "}}")
    )
    result = {
        "ruleId": rule,
        "level": "warning" if rule == "not-audited" else "error",
        "message": {"text": inert},
        "partialFingerprints": {
            "genesisProbe/v1": hashlib.sha256(f"{rule} {text}".encode()).hexdigest()
        },
    }
    return result | ({"suppressions": [{"kind": "external"}]} if reviewed else {})
