"""A pytest plugin that writes each test's outcome to a descriptor, as JSON."""

import json

import pytest

#: For each test's id: `passed`, `failed`, or `skipped: REASON`.
_outcomes: dict[str, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record-to", type=int, metavar="DESCRIPTOR")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if not report.passed:
        _outcomes[report.nodeid] = _worded(report)
    elif report.when == "call":
        _outcomes[report.nodeid] = "passed"


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _outcomes[report.nodeid] = _worded(report)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput"):  # A worker of xdist reports to its controller.
        with open(session.config.option.record_to, "w") as file:
            json.dump(_outcomes, file)


def _worded(report: pytest.TestReport | pytest.CollectReport) -> str:
    if report.failed:
        return "failed"
    is_skip = isinstance(report.longrepr, tuple)
    reason = report.longrepr[2].removeprefix("Skipped: ") if is_skip else "it is expected to fail"
    return f"skipped: {reason}"
