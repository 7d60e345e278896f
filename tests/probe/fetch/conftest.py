import os
import sys
from pathlib import Path

import pytest

from tests.probe.fetch.rig import Registry, User
from tests.support.needs import program, tool


@pytest.fixture
def registry():
    with Registry() as server:
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def user(tmp_path, registry, monkeypatch):
    """Has only the test's registry, and only the tools that the test asks for."""
    made = User(tmp_path)
    for name in [name for name in os.environ if not name.startswith("PROBE_")]:
        monkeypatch.delenv(name)
    settings = {
        "HOME": made.home,
        "PATH": made.bin,
        "XDG_CACHE_HOME": made.cache,
        "npm_config_registry": registry.url,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{registry.url}/simple",
        "UV_DEFAULT_INDEX": f"{registry.url}/simple",
        "UV_CACHE_DIR": made.home / "uv",
        "UV_PYTHON_DOWNLOADS": "never",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(made.project)
    return made


@pytest.fixture
def node_tools():
    return {name: program(name) for name in ("npm", "node", "sh", "git", "false")}


@pytest.fixture
def npm(node_tools, user):
    for name, path in node_tools.items():
        (user.bin / name).symlink_to(path)


@pytest.fixture
def uv(user):
    (user.bin / "uv").symlink_to(tool("uv") / "bin/uv")


@pytest.fixture
def pip(user):
    (user.bin / "pip").symlink_to(Path(sys.executable).with_name("pip"))


@pytest.fixture(params=["uv", "pip"])
def either(request):
    request.getfixturevalue(request.param)
