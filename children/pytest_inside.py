"""The inner half of `pytest --genesis-probe`: it fails each test for which the runner has findings.

Each test, shared fixture and collected file runs in a span: a number in RLIMIT_RSS, which Linux
ignores and subprocesses inherit. The observer notes it with each finding. This module only shows
findings: the run fails on them whatever happens here.
"""

import os
import resource
import socket
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import count
from json import dumps, loads
from os import read, write  # Tests replace these, and `socket`, in their modules.
from resource import RLIMIT_RSS, setrlimit
from typing import Any

import pytest

FIRST_SPAN, MARKER = 1 << 56, "genesis_probe_allow"
HINT = f"If that is intended: @pytest.mark.{MARKER}(KIND=VALUE, reason=...)"

Wrapper = Generator[None, Any, None]


def register(config: pytest.Config, address: str) -> None:
    config.pluginmanager.register(Inside(address), "genesis-probe-inside")


class Inside:
    def __init__(self, address: str) -> None:
        if resource.getrlimit(RLIMIT_RSS)[1] != resource.RLIM_INFINITY:
            raise pytest.UsageError("--genesis-probe needs `ulimit -Hm` to be unlimited")
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(address)
            self._line = line.detach()
        self._numbers = count(FIRST_SPAN + (os.getpid() << 32))
        self._span = self._enter(next(self._numbers))
        #: The span of each shared fixture that is set up, by its name.
        self._fixtures: dict[str, int] = {}
        #: Of the test that is running: its name, its spans, and its marker's allowances.
        self._test, self._spans, self._allow = "", list[int](), list[tuple[str, object]]()
        self._problem = ""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        with self._in_span(span := next(self._numbers)):
            self._send(type="Begin", spans=[span], test=collector.nodeid or "session")
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        shared = [span for name, span in self._fixtures.items() if name in _fixtures_of(item)]
        self._test, self._spans = item.nodeid, [next(self._numbers), *shared]
        self._allow, self._problem = _allowances(item)
        self._begin(self._spans)
        with self._in_span(self._spans[0]):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._problem:
            pytest.fail(f"{MARKER}: {self._problem}", pytrace=False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Wrapper:
        """A shared fixture is torn down after some other test, which may not even use it."""
        if fixturedef.scope == "function":
            yield
            return
        span = self._fixtures[fixturedef.argname] = next(self._numbers)
        self._spans.append(span)
        self._begin([span])
        outer: list[int] = []
        # Finalizers run last first, so these two enclose the fixture's own.
        fixturedef.addfinalizer(lambda: self._enter(outer.pop()) if outer else None)
        with self._in_span(span):
            yield

        def resume() -> None:
            outer.append(self._span)
            self._enter(span)

        fixturedef.addfinalizer(resume)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Wrapper:
        report: pytest.TestReport = (yield).get_result()
        if report.when == "setup" and report.passed:
            return  # What its fixtures did fails the test itself, once it has run.
        if text := self._ask(type="Take", spans=self._spans):
            if report.failed and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("genesis-probe", text)  # type: ignore[union-attr]
            else:
                before = f"\n\n{report.longrepr}" if report.failed else ""
                report.longrepr = f"{text}\n{HINT}{before}"
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        """Report what came after its test had ended, or belongs to no test."""
        yield
        if hasattr(session.config, "workerinput"):
            return  # Under xdist, the controller reports for all.
        for test, text in self._ask(type="Take").items():
            file, _, name = test.partition("::")
            location = (file, None, name.replace("::", ".") or file)
            report = pytest.TestReport(test, location, {}, "failed", text, "teardown")
            session.config.hook.pytest_runtest_logreport(report=report)

    def _begin(self, spans: list[int]) -> None:
        message = {"type": "Begin", "spans": spans, "test": self._test, "allow": self._allow}
        if self._allow:
            self._problem = self._ask(**message) or self._problem
        else:
            self._send(**message)

    @contextmanager
    def _in_span(self, span: int) -> Iterator[None]:
        outer = self._span
        self._enter(span)
        try:
            yield
        finally:
            self._enter(outer)

    def _enter(self, span: int) -> int:
        setrlimit(RLIMIT_RSS, (span, resource.RLIM_INFINITY))
        self._span = span
        return span

    def _send(self, **message: object) -> None:
        data = dumps(message).encode() + b"\n"
        while data:
            data = data[write(self._line, data) :]

    def _ask(self, **message: object) -> Any:
        self._send(**message)
        reply = b""
        while not reply.endswith(b"\n"):
            if not (piece := read(self._line, 65536)):
                pytest.exit("genesis-probe has stopped answering")
            reply += piece
        return loads(reply)


def _fixtures_of(item: pytest.Item) -> list[str]:
    return getattr(item, "fixturenames", [])


def _allowances(item: pytest.Item) -> tuple[list[tuple[str, object]], str]:
    """The kinds and values of a test's markers, or what is wrong with them."""
    found: list[tuple[str, object]] = []
    for marker in item.iter_markers(MARKER):
        kinds = dict(marker.kwargs)
        reason = kinds.pop("reason", None)
        if not isinstance(reason, str) or not reason.strip():
            return [], "say why, with reason=..."
        if marker.args or not kinds:
            return [], 'name an allowance, as in change="~/.config/app"'
        for kind, given in kinds.items():
            values = given if isinstance(given, list | tuple) else [given]
            found += [(kind, value if isinstance(value, bool) else str(value)) for value in values]
    return found, ""
