"""The inner half of `pytest --genesis-probe`: it fails each test for which the runner has findings.

Each test, shared fixture and collected file runs in a span: a number in RLIMIT_RSS, which Linux
ignores and subprocesses inherit. The observer notes it with each finding. This module only shows
findings: the run fails on them whatever happens here.
"""

import os
import resource
import socket
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from json import dumps, loads
from os import PathLike, read, write  # Tests replace these in their modules.
from resource import RLIM_INFINITY, RLIMIT_RSS, setrlimit
from threading import Thread
from threading import enumerate as living_threads
from typing import Any

import pytest

#: Each pytest process has a block of spans. It is in the first while no test or file is at work.
FIRST_SPAN, BLOCK = 1 << 56, 1 << 32
MARKER = "genesis_probe_allow"

Wrapper = Generator[None, Any, None]


def is_started_by_test() -> bool:
    """Whether a test runs this pytest. All that it does is then that test's doing."""
    span = resource.getrlimit(RLIMIT_RSS)[0]
    return span >= FIRST_SPAN and span % BLOCK != 0


def register(config: pytest.Config, address: str) -> None:
    if resource.getrlimit(RLIMIT_RSS)[1] != RLIM_INFINITY:
        raise pytest.UsageError("--genesis-probe needs `ulimit -Hm` to be unlimited")
    with socket.socket(socket.AF_UNIX) as line:
        line.setblocking(True)
        if line.connect_ex(address):
            raise pytest.UsageError("GENESIS_PROBE_SUITE names no run of genesis-probe; unset it")
        config.pluginmanager.register(Inside(line.detach()), "genesis-probe-inside")


class Inside:
    def __init__(self, line: int) -> None:
        self._line = line
        self._numbers = count(FIRST_SPAN + os.getpid() * BLOCK)
        self._span = self._enter(next(self._numbers))
        #: The span of each shared fixture that is set up.
        self._fixtures: dict[object, int] = {}
        #: Of the test that is running: its name, its spans, and its marker's allowances.
        self._test, self._spans, self._allow = "", list[int](), list[tuple[str, object]]()
        #: What is wrong with its marker.
        self._problem = ""
        #: What it has been failed for, and what its next report must repeat from an earlier try.
        self._heard = self._repeat = ""
        #: What the report in hand has been failed for.
        self._charged = ""
        #: The test that left each thread running. Threads share a span, so they are only named.
        self._threads: dict[Thread, str] = {}
        #: The threads that the running test has not started: older ones, and shared fixtures'.
        self._other_threads: set[Thread] = set()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        with self._in_span(span := next(self._numbers)):
            self._ask(type="Begin", spans=[span], test=collector.nodeid or "session")
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        shared = [self._fixtures[used] for used in _fixtures_of(item) if used in self._fixtures]
        self._test, self._spans, self._heard = item.nodeid, [next(self._numbers), *shared], ""
        self._allow, self._problem = _allowances(item)
        self._begin(self._spans)
        self._other_threads = set(living_threads())
        with self._in_span(self._spans[0]):
            yield
        self._threads = {
            thread: self._threads.get(thread, item.nodeid)
            for thread in living_threads()
            if thread in self._threads or thread not in self._other_threads
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._repeat = self._heard  # A plugin may try a failed test again.
        if self._problem:
            pytest.fail(f"{MARKER}: {self._problem}", pytrace=False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Wrapper:
        """A shared fixture is torn down after some other test, which may not even use it."""
        if fixturedef.scope == "function":
            yield
            return
        span = self._fixtures[fixturedef] = next(self._numbers)
        self._spans.append(span)
        self._begin([span], fixturedef.argname)
        outer = self._span

        def before_teardown() -> None:
            nonlocal outer
            outer = self._span
            self._enter(span)

        def after_teardown() -> None:
            self._fixtures.pop(fixturedef, None)
            self._enter(outer)

        # Finalizers run last first, so these two enclose the fixture's own.
        fixturedef.addfinalizer(after_teardown)
        before = set(living_threads())
        with self._in_span(span):
            yield
        self._other_threads |= set(living_threads()) - before
        fixturedef.addfinalizer(before_teardown)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Wrapper:
        """This comes after pytest's `xfail`, and before Allure or a conftest reads the report."""
        report: pytest.TestReport = (yield).get_result()
        if report.when == "setup" and report.passed:
            return  # What its fixtures did fails the test itself, once it has run.
        text, self._repeat = self._ask(type="Take", spans=self._spans) or self._repeat, ""
        if text:
            self._heard = text
            if leavers := sorted(set(self._threads.values())):
                text += f"\nIt may be the work of a thread left by: {', '.join(leavers[-3:])}"
            _fail(report, text)
            self._charged = text

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_runtest_makereport")
    def pytest_runtest_makereport_last(self) -> Wrapper:
        """Fail the report again if a plugin has turned it into a pass or a skip."""
        report: pytest.TestReport = (yield).get_result()
        text, self._charged = self._charged, ""
        if text and not report.failed:
            _fail(report, text)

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

    def _begin(self, spans: list[int], fixture: str = "") -> None:
        about = {"spans": spans, "test": self._test, "allow": self._allow, "fixture": fixture}
        self._problem = self._ask(type="Begin", **about) or self._problem

    @contextmanager
    def _in_span(self, span: int) -> Iterator[None]:
        outer = self._span
        self._enter(span)
        try:
            yield
        finally:
            self._enter(outer)

    def _enter(self, span: int) -> int:
        setrlimit(RLIMIT_RSS, (span, RLIM_INFINITY))
        # multiprocessing forks the workers of every test from one server, which must follow us.
        server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
        if isinstance(pid := getattr(server, "_forkserver_pid", None), int):
            with suppress(OSError):
                resource.prlimit(pid, RLIMIT_RSS, (span, RLIM_INFINITY))
        self._span = span
        return span

    def _ask(self, **message: object) -> Any:
        data, reply = dumps(message).encode() + b"\n", b""
        while data:
            data = data[write(self._line, data) :]
        while not reply.endswith(b"\n"):
            if not (piece := read(self._line, 65536)):
                pytest.exit("genesis-probe has stopped answering")
            reply += piece
        return loads(reply)


def _fail(report: pytest.TestReport, text: str) -> None:
    if report.failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("genesis-probe", text)  # type: ignore[union-attr]
    else:
        report.longrepr = text + f"\n\n{report.longrepr}" * report.failed
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


def _fixtures_of(item: pytest.Item) -> list[object]:
    """Their definitions, since two fixtures may have one name. pytest has no public way to them."""
    by_name = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    used: list[object] = []
    for name, definitions in by_name.items():
        for definition in reversed(definitions):
            used.append(definition)
            if name not in definition.argnames:  # It does not build on the one that it overrides.
                break
    return used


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
            for value in given if isinstance(given, list | tuple | set) else [given]:
                if not isinstance(value, str | bool | PathLike):
                    return [], f"`{kind}` takes a text, a path, True or a list, not {value!r}"
                found.append((kind, value if isinstance(value, bool) else str(value)))
    return found, ""
