import secrets
import select
import socket
from contextlib import suppress

import pytest

from probe.clients.replies import ReplyScanner
from probe.genesis import journey
from probe.live import bearer
from probe.live.answer import answer, loopback_url
from receipts.errors import InputError
from tests.support.world import COMMAND


@pytest.mark.parametrize(
    "token", ["", "hunter2hunter2", "A" * 43, ("correct-horse_Battery9" * 2)[:43], "é" * 43]
)
def test_a_weak_bearer_starts_nothing(world, token):
    outcome = world.run("live", "start", "--bearer-env", "AGREED", env={"AGREED": token})
    assert (outcome.status, outcome.receipt) == (2, None)
    assert ("weak" if token else "unset") in outcome.stderr
    assert not token or token not in outcome.stderr


def test_few_characters_are_weak_even_without_a_repeat():
    with pytest.raises(InputError, match="weak"):
        bearer.require_strong("3141592653589793238462643383279502884197169")
    for _ in range(1000):
        bearer.require_strong(secrets.token_urlsafe(32))


def test_a_repeat_is_weak_even_among_many_characters():
    with pytest.raises(InputError, match="repeats itself"):
        bearer.require_strong(("abcdefghijklmnopqrstuv" * 2)[:43])


def test_a_short_token_is_refused_however_varied(monkeypatch):
    monkeypatch.setenv("AGREED", "abcdefghijklmnopqrstuvwxyz")
    with pytest.raises(InputError, match="43 characters"):
        bearer.from_env("AGREED")


def test_a_token_given_instead_of_a_name_is_not_echoed(world):
    outcome = world.cli("live", "start", "--bearer-env", "made-up-token")
    assert outcome.status == 2 and "made-up-token" not in outcome.stderr


def test_the_bearer_file_must_be_new(world):
    kept = world.write("kept", "mine")
    (world.project / "link").symlink_to(world.outside / "target")
    for name, reason in [("kept", "exists"), ("link", "exists"), ("absent/x", "not a folder")]:
        outcome = world.run("live", "start", "--bearer-file", name)
        assert (outcome.status, outcome.receipt) == (2, None) and reason in outcome.stderr
    with pytest.raises(FileExistsError):
        bearer.create(world.project / "link")
    assert kept.read_text() == "mine" and list(world.outside.iterdir()) == []


def test_the_bearer_file_needs_a_folder_that_can_be_written(world, monkeypatch):
    program = world.write("program", "")
    program.chmod(0o777)
    with pytest.raises(InputError, match="not a folder you can write to"):
        bearer.require_new(program / "bearer")
    monkeypatch.setattr("os.access", lambda *_: False)  # No mode would keep root out.
    with pytest.raises(InputError, match="not a folder you can write to"):
        bearer.require_new(world.project / "bearer")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bearer_file_is_read_as_editors_save_it(tmp_path, encoding):
    token = secrets.token_urlsafe(32)
    (tmp_path / "bearer").write_text(f"{token}\r\n", encoding)
    assert bearer.from_file(tmp_path / "bearer") == token


@pytest.mark.parametrize(
    "url",
    [
        "http://192.0.2.1:1/mcp",
        "http://0.0.0.0:1/mcp",
        "http://127.0.0.1.example:1/mcp",
        "http://127.0.0.1:1@app.example/mcp",
        "http://user@127.0.0.1:1/mcp",
        "https://127.0.0.1:1/mcp",
        "http://127.0.0.1:port/mcp",
        "http://127.0.0.1/mcp",
        "127.0.0.1:1/mcp",
        "",
    ],
)
def test_only_a_loopback_url_is_accepted(url):
    with pytest.raises(InputError, match="loopback only"):
        loopback_url(url)


def test_localhost_is_never_looked_up():
    assert loopback_url("http://LOCALHOST:80/mcp") == "http://127.0.0.1:80/mcp"


def test_a_server_that_sends_the_bearer_back_gives_no_answer(monkeypatch):
    def take(server, *_):
        ReplyScanner(server.secrets).feed(f"the class is {server.bearer}.".encode())
        return [server.bearer]

    monkeypatch.setattr(journey, "take", take)
    with pytest.raises(journey.JourneyError) as failure:
        answer("http://127.0.0.1:1/mcp", secrets.token_urlsafe(32), 1)
    assert failure.value.code == "SECRET_LEAK"


def test_answer_bypasses_a_proxy_and_names_a_refused_bearer(world):
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        env = dict.fromkeys(
            ("ALL_PROXY", "http_proxy"), f"http://127.0.0.1:{proxy.getsockname()[1]}"
        )
        env["AGREED"] = secrets.token_urlsafe(32)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/mcp"
        process = world.spawn([COMMAND, "live", "answer", url, "--bearer-env", "AGREED"], env)
        server.settimeout(0.05)
        while process.poll() is None:
            with suppress(TimeoutError), server.accept()[0] as client:
                client.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                while client.recv(65536):
                    pass
        assert not select.select([proxy], [], [], 0)[0]
    outcome = world.finish(process)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert outcome.stderr == "genesis-probe: no answer: connect: the server refused the bearer\n"
