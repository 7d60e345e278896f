import os
import select
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from probe.control import channel as channel_module
from probe.control import remote
from probe.control.address import control_folder
from probe.control.channel import Channel
from probe.control.codes import code_for, same_code
from receipts.errors import InputError

FIRST, SECOND = "a" * 32, "ab" * 16


@pytest.fixture(autouse=True)
def store(world, monkeypatch):
    monkeypatch.setenv("GENESIS_PROBE_STORE", str(world.store))


def next_requests(channel):
    while not (requests := channel.take()):
        assert select.select([channel], [], [], 30)[0]
    return requests


def echo(channel, message, run=None):
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(remote.send, "live", run, message)
        [request] = next_requests(channel)
        request.reply({"got": request.message})
        return sent.result()["got"]


def dial():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(control_folder() / f"live.{FIRST}"))
    return connection


@pytest.mark.parametrize("folder", ["short", "long" * 60])
def test_a_round_trip_leaves_nothing_behind(world, monkeypatch, folder):
    monkeypatch.setenv("GENESIS_PROBE_STORE", str(world.store / folder))
    message = {"large": "x" * 3_000_000}
    with Channel("live", FIRST) as channel:
        assert control_folder().stat().st_mode & 0o777 == 0o700
        assert echo(channel, message) == message
    assert list((world.store / folder).iterdir()) == []
    with pytest.raises(remote.NoRun, match="no live run is unfinished"):
        remote.send("live", None, {})


def test_it_refuses_to_guess_between_runs():
    with Channel("live", FIRST), Channel("live", SECOND) as second, Channel("relay", SECOND):
        for run in (None, "a"):
            with pytest.raises(InputError, match=f"2 live runs .* --run: {FIRST}, {SECOND}"):
                remote.send("live", run, {})
        with pytest.raises(remote.NoRun, match="no live run c "):
            remote.send("live", "c", {})
        assert echo(second, {"n": 1}, "ab") == {"n": 1}


def test_the_socket_of_a_killed_run_is_ignored_and_removed():
    with Channel("live", FIRST) as channel:
        stale = control_folder() / f"live.{SECOND}"
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(stale))
        assert echo(channel, {}) == {}
        assert not stale.exists()


def test_silent_malformed_and_oversize_senders_hold_nobody_up(monkeypatch):
    monkeypatch.setattr(channel_module, "MAX_REQUEST", 100)
    with Channel("live", FIRST) as channel, dial() as silent:
        silent.sendall(b'{"half":')
        for data in (b"", b"[]", b"\xff", b"{}" + b" " * 200):
            with dial() as connection:
                connection.sendall(data)
        assert channel.take() == []
        assert echo(channel, {"n": 1}) == {"n": 1}


def test_a_run_that_ends_without_a_reply_is_reported():
    with ThreadPoolExecutor() as pool, Channel("live", FIRST) as channel:
        sent = pool.submit(remote.send, "live", None, {})
        next_requests(channel)
        with pytest.raises(remote.NoRun, match="ended without an answer"):
            sent.result(30)


LISTENER = """
import os, select, signal, sys
from probe.control.channel import Channel
with Channel("live", "a") as channel:
    print(flush=True)
    taken = []
    while select.select([channel], [], []):
        for request in channel.take():
            if request.message.get("stop"):
                os.kill(os.getpid(), signal.SIGSTOP)
            taken.append(request.message["n"])
            request.reply({"taken": taken})
"""


@pytest.fixture
def listener(world):
    process = world.spawn([sys.executable, "-c", LISTENER])
    process.stdout.readline()
    return process


@pytest.mark.parametrize("size", [0, 3_000_000])
def test_a_request_to_a_stopped_run_is_withdrawn(listener, size):
    listener.send_signal(signal.SIGSTOP)
    os.waitpid(listener.pid, os.WUNTRACED)
    with pytest.raises(remote.Stopped, match=f"kill -CONT {listener.pid}.* withdrawn"):
        remote.send("live", None, {"n": 1, "padding": "x" * size})
    listener.send_signal(signal.SIGCONT)
    assert remote.send("live", None, {"n": 2}) == {"taken": [2]}


def test_a_request_that_was_taken_before_the_stop_is_not_called_withdrawn(listener):
    with pytest.raises(remote.Stopped, match="had taken the request"):
        remote.send("live", None, {"n": 1, "stop": True})
    listener.send_signal(signal.SIGCONT)
    assert remote.send("live", None, {"n": 2}) == {"taken": [1, 2]}


def test_a_request_whose_sender_gave_up_or_died_is_dropped(monkeypatch):
    monkeypatch.setattr(remote, "REPLY_SECONDS", 0)
    with Channel("live", FIRST) as channel:
        with pytest.raises(InputError, match=r"gave no answer .* withdrawn"):
            remote.send("live", None, {"n": 1})
        with dial() as connection:
            connection.sendall(b'{"n": 2}')
        assert channel.take() == []


@pytest.mark.parametrize("flaw", ["open", "link", "foreign"])
def test_a_folder_that_is_not_private_is_refused_at_both_ends(world, flaw):
    folder = world.outside if flaw == "link" else control_folder()
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755 if flaw == "open" else 0o700)
    if flaw == "link":
        control_folder().symlink_to(folder)
    if flaw == "foreign":
        if os.geteuid():
            pytest.skip("only root can give a folder away")
        os.chown(folder, 65534, -1)
    with pytest.raises(InputError, match="not a private folder"):
        Channel("live", FIRST)
    with pytest.raises(InputError, match="not a private folder"):
        remote.send("live", None, {})


def test_a_store_that_cannot_hold_the_folder_is_named(world):
    control_folder().touch(0o600)
    with pytest.raises(InputError, match="cannot open a control socket"):
        Channel("live", FIRST)
    with pytest.raises(InputError, match="not a private folder"):
        remote.send("live", None, {})


def test_a_store_that_cannot_be_read_is_not_called_empty(world):
    world.store.rmdir()
    world.store.symlink_to(world.store)
    with pytest.raises(InputError, match="cannot read"):
        remote.send("live", None, {})


def test_a_socket_that_cannot_be_reached_is_not_called_a_run():
    control_folder().mkdir(0o700)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
        other.bind(str(control_folder() / f"live.{FIRST}"))
        with pytest.raises(InputError, match="cannot reach the run"):
            remote.send("live", None, {})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse at a full backlog")
def test_a_run_with_a_full_backlog_is_not_called_ended():
    control_folder().mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as busy:
        busy.bind(str(control_folder() / f"live.{FIRST}"))
        busy.listen(0)
        with dial(), pytest.raises(InputError, match="does not answer"):
            remote.send("live", None, {})


def test_a_run_that_is_only_slow_is_waited_for(monkeypatch):
    silence = threading.Event()
    monkeypatch.setattr(remote, "SILENCE_SECONDS", 0.01)
    monkeypatch.setattr(remote, "_stopped_peer", lambda _: silence.set())
    with ThreadPoolExecutor() as pool, Channel("live", FIRST) as channel:
        sent = pool.submit(remote.send, "live", None, {})
        assert silence.wait(30)
        [request] = channel.take()
        request.reply({"late": True})
        assert sent.exception() is None and sent.result() == {"late": True}


def test_a_code_is_bound_to_its_run_purpose_and_content():
    code = code_for(FIRST, "reveal", "1")
    others = {
        code_for(SECOND, "reveal", "1"),
        code_for(FIRST, "cleanup", "1"),
        code_for(FIRST, "reveal", "2"),
    }
    assert len(code) == 8 and len(others - {code}) == 3
    assert same_code(f" {code.upper()}\n", code)
    assert not any(same_code(typed, code) for typed in ("", code[:7], code + "0", *others))
