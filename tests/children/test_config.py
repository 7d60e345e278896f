import os

import pytest

from children import config


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("XDG_", "GENESIS_STACK_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def file(home):
    (home / ".config/genesis-stack").mkdir(parents=True)
    return home / ".config/genesis-stack/config.toml"


def test_the_defaults_are_in_the_shared_state_folder(home):
    state = home / ".local/state/genesis-stack"
    assert config.resolve() == (f"{state}/telemetry.sqlite", f"{state}/logs", 8081, 8082)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_beats_the_defaults_and_the_environment_beats_both(file, monkeypatch, encoding):
    file.write_text('database = "a.db"\r\nlogs = "~/b"\r\nbridge_port = 1\r\n', encoding)
    assert config.resolve() == (f"{file.parent}/a.db", os.path.expanduser("~/b"), 1, 8082)
    monkeypatch.setenv("GENESIS_STACK_LOGS", "c")
    monkeypatch.setenv("GENESIS_STACK_BRIDGE_PORT", "2")
    assert config.resolve() == (f"{file.parent}/a.db", f"{os.getcwd()}/c", 2, 8082)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("databse = 'x'", "`databse` in .* is unknown"),
        ("logs = 3", "`logs` in .* must be a path"),
        ("server_port = 70000", "must be a port number"),
        ("logs =", "cannot read"),
    ],
)
def test_a_bad_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(SystemExit, match=message):
        config.resolve()


def test_a_chosen_file_must_exist(home, monkeypatch):
    monkeypatch.setenv("GENESIS_STACK_CONFIG", str(home / "absent.toml"))
    with pytest.raises(SystemExit, match=r"cannot read .*absent\.toml"):
        config.resolve()


def test_a_secret_has_no_default():
    with pytest.raises(SystemExit, match="set GENESIS_STACK_BEARER"):
        config.secret({}, "bearer")
