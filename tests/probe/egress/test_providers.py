"""The providers of a run in the test's own process. No program starts."""

import http.client
import socket
import threading
from contextlib import closing, contextmanager, suppress
from unittest.mock import Mock

import pytest

from probe.egress.providers import Providers
from probe.runtime.faults import Halt
from probe.runtime.open_gate import OpenGate
from receipts.agents import ProviderUse
from receipts.codes import Code
from tests.probe.engine.staged import STEP, run_of
from tests.support.plans import child, table

SCRIPTED = table("[providers.model]", script=[{"do": [{"say": "hello"}]}]) + STEP
OF_A_CHILD = (
    "[secrets.key]\n"
    + child("api", ["true", "{port.api}"])
    + table("[providers.model]", upstream="http://127.0.0.1:{port.api}", secret="key")
)


@contextmanager
def prepared(world, text, ports=None, **options):
    with run_of(world, text, **options) as run, run.resources:
        run.receipt.level = "confined"
        (providers := Providers()).prepare(run)
        gate = OpenGate(run, ports or {})
        gate.launch = Mock()
        yield run, providers, gate


def status_of(proxy, key):
    with closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as connection:
        connection.request("GET", "/", headers={"x-api-key": key})
        return connection.getresponse().status


def fault_of(work):
    try:
        work()
    except Halt as halt:
        return halt.fault
    return None


def test_a_key_does_not_go_to_a_stranger_on_the_childs_port(world):
    heard = []

    def listen():
        with suppress(OSError), stranger.accept()[0] as end:
            heard.append(end.recv(9999))
            end.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as stranger:
        (listening := threading.Thread(target=listen, daemon=True)).start()
        with prepared(world, OF_A_CHILD, {"api": stranger.getsockname()[1]}) as (_, made, gate):
            made.open(gate)
            status = status_of(proxy := made.proxies["model"], proxy.placeholder(""))
        socket.create_connection(stranger.getsockname()).close()
        listening.join()
    assert (status, heard) == (502, [b""])


def test_the_key_that_is_made_for_a_script_is_searched_for(world, monkeypatch):
    monkeypatch.setattr("secrets.token_urlsafe", lambda _: "made-up-Key-0123456789abcdef")
    monkeypatch.setattr("probe.egress.providers._start_script", lambda *_: "")
    with prepared(world, SCRIPTED) as (run, providers, gate):
        providers.open(gate)
        found = run.tracked.finder.leaks(b"it was made-up-Key-0123456789abcdef.")
    assert list(found) == ["provider.model"]


def test_a_script_that_has_told_only_part_of_its_port_has_run_out_of_time(world, monkeypatch):
    monkeypatch.setattr("probe.egress.providers.pipes", lambda output: output.raw(b"43"))
    with prepared(world, SCRIPTED, timeout=0) as (_, providers, gate):
        fault = fault_of(lambda: providers.open(gate))
    assert fault and fault.timed_out
    assert (fault.code, fault.child) == (Code.CHILD_NOT_READY, "model")


def test_a_resumed_run_counts_on_from_the_earlier_one(world):
    with prepared(world, OF_A_CHILD) as (run, providers, gate):
        providers.carry([ProviderUse("model", "loopback", forwarded=5, refused=3)], {})
        providers.open(gate)
        assert status_of(providers.proxies["model"], "not the placeholder") == 401
    (use,) = run.receipt.agents.providers
    assert (use.forwarded, use.refused) == (5, 4)


@pytest.mark.parametrize("bearer", ["made-up-first-line\nand-a-second", "made-up-bearer-with-é"])
def test_a_bearer_that_no_header_can_hold_stops_the_run(world, monkeypatch, bearer):
    text = table("[secrets.key]", from_env="BEARER") + child("api", ["true"])
    monkeypatch.setenv("BEARER", bearer)
    with prepared(world, text) as (_, providers, gate):
        fault = fault_of(lambda: providers.guard_child(gate, "api", "{port.api}", "key"))
    assert fault and "`key` cannot go in a header" in fault.advice
