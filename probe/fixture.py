"""Gives a test the object behind the `genesis_probe` fixture."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from probe import api
from receipts.model import Receipt


class Probe:
    """A path is a plan, and a list is a command. Options are those of `probe.api`."""

    def __init__(self, folder: Path, environ: Mapping[str, str] | None = None) -> None:
        #: Holds the private reports, and the store unless GENESIS_PROBE_STORE names one.
        self.folder = folder
        #: Of the latest run.
        self.summary = self.private_report = ""
        self._runs = 0
        self._environ = dict(environ or {})

    def run(self, target: api.StrPath | Sequence[api.StrPath], **options: Any) -> Receipt:
        """Return the receipt, whatever its status."""
        self._runs += 1
        self.summary = self.private_report = ""
        report = options.get("private_report") or self.folder / f"report-{self._runs}.txt"
        store = os.environ.get("GENESIS_PROBE_STORE") or str(self.folder / "store")
        output, said = options.get("output") or sys.stderr, io.StringIO()
        defaults = self._environ | {"GENESIS_PROBE_STORE": store}
        options["environ"] = {**defaults, **(options.get("environ") or {})}
        options |= {"private_report": report, "output": said}
        try:
            if isinstance(target, str | os.PathLike):
                receipt = api.run(target, **options)
            else:
                receipt = api.run_command(target, **options)
        finally:
            self.summary = said.getvalue()
            output.write(self.summary)
        if (path := Path(options.get("cwd") or "", report)).is_file():
            self.private_report = path.read_text(encoding="utf-8")
        return receipt

    def require(self, target: api.StrPath | Sequence[api.StrPath], **options: Any) -> Receipt:
        """Fail the test unless the run succeeds. A blocked run fails it too; it is no skip."""
        outcomes: list[api.Outcome] = []
        receipt = self.run(target, on_outcome=outcomes.append, **options)
        if receipt.status != "success":
            # A CI log is often public, and the report names real paths.
            hidden = f"CI is set, so the private report stays in {self.folder}."
            detail = hidden if "CI" in os.environ else self.private_report
            pytest.fail(f"{outcomes[0].summary}\n\n{detail}", pytrace=False)
        return receipt
