"""Counts the outside party's tool calls, from the reports that the server sends the runner."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from receipts.proof import TOOLS, OutsideCalls


@dataclass
class CallLog:
    """Only successful calls with the outside party's bearer count."""

    counts: Counter[str] = field(default_factory=Counter)
    #: The digest of the outline of each tree that was returned.
    trees: set[str] = field(default_factory=set)
    #: Name and version, unchecked, of the last client to read the tree, or else to call at all.
    client: tuple[object, object] | None = None

    def note(self, report: Mapping[str, Any]) -> None:
        tool = report.get("tool")
        if report.get("caller") != "outside" or report.get("success") is not True:
            return
        if tool not in TOOLS:
            return
        if tool == "get_component_tree" or not self.counts["get_component_tree"]:
            self.client = report.get("clientName"), report.get("clientVersion")
        self.counts[tool] += 1
        if isinstance(digest := report.get("outlineSha256"), str):
            self.trees.add(digest)

    def summary(self) -> list[OutsideCalls]:
        return [OutsideCalls(tool, self.counts[tool]) for tool in TOOLS]
