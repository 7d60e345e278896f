"""Writes a report in JUnit XML. Nothing is `skipped`, because CI would show that as a pass."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from receipts.diff import Change, describe
from receipts.escaping import plain
from receipts.model import Finding, Receipt
from receipts.render.view import View

_ELEMENTS = {
    **dict.fromkeys(("failure", "failed", "unsound"), "failure"),
    **dict.fromkeys(("blocked", "incomplete", "running"), "error"),
}


class _Case(NamedTuple):
    name: str
    outcome: str
    milliseconds: int
    lines: list[str]


def render(views: Sequence[View], changes: Sequence[Change]) -> str:
    top = ElementTree.Element("testsuites", name="genesis-probe")
    for label, view in zip(("A: ", "B: ") if len(views) == 2 else ("",), views, strict=True):
        top.append(_suite(plain(label + view.title), view))
    if changes:
        lines = [f"{field}: {describe(a)} -> {describe(b)}" for field, a, b in changes]
        ElementTree.SubElement(top[-1], "system-out").text = "\n".join(map(plain, lines))
    for count in ("tests", "failures", "errors"):
        top.set(count, str(sum(int(suite.attrib[count]) for suite in top)))
    ElementTree.indent(top)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(top, "unicode")}\n'


def _suite(name: str, view: View) -> ElementTree.Element:
    cases = _cases(view)
    kinds = [_ELEMENTS.get(case.outcome) for case in cases]
    suite = ElementTree.Element(
        "testsuite",
        name=name,
        tests=str(len(cases)),
        failures=str(kinds.count("failure")),
        errors=str(kinds.count("error")),
        skipped="0",
        time=_seconds(view.receipt.duration_ms or 0),
        timestamp=view.receipt.started_at[:19],
    )
    properties = ElementTree.SubElement(suite, "properties")
    warnings = view.receipt.warnings if isinstance(view.receipt, Receipt) else []
    notes = [("Warning", _line(warning)) for warning in warnings]
    notes += [("Not checked", gap) for gap in view.not_checked]
    for key, value in (*view.facts.items(), *notes):
        ElementTree.SubElement(properties, "property", name=key, value=plain(value))
    for case, kind in zip(cases, kinds, strict=True):
        time = _seconds(case.milliseconds)
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=case.name)
        element.set("time", time)
        if kind:
            lines = [plain(line) for line in case.lines] or [case.outcome]
            fault = ElementTree.SubElement(element, kind, type=case.outcome, message=lines[0])
            fault.text = "\n".join(lines)
    return suite


def _cases(view: View) -> list[_Case]:
    advice = [view.next_step] if view.next_step else []
    cases = [_Case("verdict", view.verdict, 0, [view.summary, *advice, *view.problems])]
    receipt = view.receipt
    if not isinstance(receipt, Receipt):
        return cases
    lines: dict[str, list[str]] = {}
    for found in receipt.findings:
        line = _line(found)
        lines.setdefault(f"phase {found.phase}", []).append(line)
        lines.setdefault(f"step {found.step or found.child}", []).append(line)
    for kind, records in (("phase", receipt.phases), ("step", receipt.steps)):
        for record in records:
            name = f"{kind} {record.name}"
            cases.append(_Case(name, record.outcome, record.duration_ms, lines.pop(name, [])))
    return cases


def _line(found: Finding) -> str:
    return f"{found.code} ({found.child or 'the run'}, {found.count}x): {found.code.message}"


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"
