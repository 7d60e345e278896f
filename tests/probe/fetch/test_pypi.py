import os
import shutil
import sys
from pathlib import Path

import pytest

from probe.fetch.cache import FetchFailed
from probe.fetch.pypi import PyPI
from tests.probe.fetch.rig import wheel


def test_a_tool_is_fetched_without_running_it(user, registry, either, monkeypatch):
    traps = ("a.pth", "sitecustomize.py", "keyring.py", "compileall.py")
    files = dict.fromkeys(traps, user.marking) | {"template.py": "{% not python %}"}
    registry.wheel("b", "1.0")
    registry.wheel("a", "1.0", files, metadata="Provides-Extra: x\nRequires-Dist: b; extra=='x'\n")
    registry.wheel("a", "2.0")
    user.write({"uv.toml": "no-index = true\n", "sitecustomize.py": user.marking})
    for name in ("UV_COMPILE_BYTECODE", "UV_SYSTEM_PYTHON"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PYTHONPATH", str(user.project))
    command = "uvx a[x]@1.0 --key {secret.X}"
    fetched = user.fetch(command)
    assert not user.mark.exists()
    assert [(p.ecosystem, p.name, p.version) for p in fetched.packages] == [("pypi", "a", "1.0")]
    assert list(Path(fetched.folder).rglob("__pycache__/b.*.pyc"))
    shutil.rmtree(user.home)
    registry.asked.clear()
    assert user.output(command) == "a 1.0 --key {secret.X}" and user.mark.exists()
    assert user.fetch(command) == fetched and registry.asked == []


def test_uv_and_pip_give_one_digest(user, registry, uv, pip):
    registry.wheel("a", "1.0", {"a-1.0.data/scripts/extra": "#!python\nprint(1)\n"})
    first = user.fetch("uvx a")
    shutil.rmtree(user.cache)
    assert user.fetch("pipx run a==1.0").packages == first.packages
    assert [line.split()[-1] for line in user.said if "installing" in line] == ["uv", "pip"]
    assert user.output("pipx run --spec a==1.0 extra") == "1"


def test_a_file_is_read_again_at_each_fetch(user, uv):
    for text in ("first", "second"):
        name, data = wheel("a", "1.0", {"a.py": f"def main(): print({text!r})"})
        (user.project / name).write_bytes(data)
        assert user.fetch(f"uvx {name}", allow_scripts=True).packages[0].name == "a"
        assert user.output(f"uvx {name}") == text


@pytest.mark.parametrize(("pin", "exact"), [("==1.0", True), ("==1.*", False), (">=1", False)])
def test_only_one_version_is_exact(user, pin, exact):
    assert PyPI(user.launch(f"uvx --with b{pin} a@1")).exact is exact


@pytest.mark.parametrize("by_url", [False, True])
def test_source_is_built_only_when_allowed(user, registry, either, by_url):
    url = registry.source("b", "1.0", user.marking)
    registry.wheel("a", "1.0", metadata=f"Requires-Dist: b{f' @ {url}' * by_url}\n")
    # uv takes a dependency's URL only from a package that has one itself.
    with pytest.raises(FetchFailed, match=None if by_url else "--allow-scripts"):
        user.fetch("uvx a")
    assert not user.mark.exists() and user.installs() == []
    if not by_url:
        user.fetch("uvx a", allow_scripts=True)
        assert user.mark.exists() and user.output("uvx a") == "a 1.0"


@pytest.mark.parametrize(
    "words", ["--from git+http://u:hidden@127.0.0.1/a a", "--with ./b.tar.gz a", "-p ./python a"]
)
def test_what_would_run_code_is_refused(user, words):
    with pytest.raises(FetchFailed, match=r"not from a registry.*--allow-scripts") as refused:
        user.fetch(f"uvx {words}")
    assert "hidden" not in str(refused.value)


def test_the_program_has_the_name_of_the_package_or_is_its_only_one(user, registry, uv):
    registry.wheel("a", "1.0", scripts=["only"])
    registry.wheel("b-c", "1.0", scripts=["one", "b_c"])
    registry.wheel("d", "1.0", scripts=["one", "two"])
    assert user.fetch("uvx a").program[0].endswith("/bin/only")
    assert user.fetch("uvx B.C").program[0].endswith("/bin/b_c")
    with pytest.raises(FetchFailed, match=r"it has one, two\); use `uvx --from"):
        user.fetch("uvx d")


def test_a_python_is_chosen_from_path(user):
    def stand_in(name, text):
        (user.bin / name).write_text(f"#!/bin/sh\n{text}\n")
        (user.bin / name).chmod(0o755)

    with pytest.raises(FetchFailed, match=r"needs Python 3\.19"):
        user.fetch("uv run -p 3.19 python")
    stand_in("python3.20", "exit 127")
    stand_in("python3.19", f"echo 3 19 0 {sys.executable}")
    python = user.fetch("uv run -p 3.19 python").program[0]
    assert os.path.samefile(python, sys.executable)
    with pytest.raises(FetchFailed, match=r"needs Python 3\.18"):
        user.fetch("uv run -p 3.18 python")


def test_the_python_that_a_package_needs_is_looked_for(user, registry, either):
    registry.wheel("a", "1.0", metadata="Requires-Python: >=3.99\n")
    with pytest.raises(FetchFailed, match=r"(?s)with a newer Python: .*>=3\.99"):
        user.fetch("uvx a")


@pytest.mark.slow
def test_pip_comes_from_python_where_path_has_none(user, registry):
    registry.wheel("a", "1.0")
    user.fetch("pipx run a")
    assert user.output("pipx run a") == "a 1.0"
