import shutil
import subprocess
import sys

import pytest

from probe.fetch.cache import FetchFailed
from probe.fetch.project import needs_of

PROJECT = """
[project]
name = "my-server"
version = "0.3"
dependencies = ["a"]
optional-dependencies.x = ["b"]
scripts.serve = "mine.cli:App.main"
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[tool.uv]
no-index = true
"""
CLI = """
import a, importlib.metadata
class App:
    def main():
        print(importlib.metadata.version("my-server"), end=" ")
        a.main()
if __name__ == "__main__":
    App.main()
"""
LOCK = '[[package]]\nname = "a"\nversion = "1.0"\nsource.registry = "r"\n'


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\ndependencies = {list(dependencies)}\n{more}\n'


def test_a_project_runs_from_its_sources_at_its_locked_versions(user, registry, either):
    registry.wheel("a", "1.0")
    registry.wheel("a", "2.0")
    files = {"pyproject.toml": PROJECT, "uv.lock": LOCK, "backend.py": user.marking}
    files |= {"src/mine/__init__.py": "", "src/mine/cli.py": CLI}
    user.write({f"my/{name}": text for name, text in files.items()})
    before = sorted((user.project / "my").rglob("*"))
    fetched = user.fetch("uv --directory my run serve")
    assert not user.mark.exists() and sorted((user.project / "my").rglob("*")) == before
    assert fetched.cwd == str(user.project / "my") and fetched.packages[0].version == "1.0"
    shutil.move(user.project / "my", user.project / "moved")
    registry.asked.clear()
    for words in ("serve", "-m mine.cli", "moved/src/mine/cli.py", "python -m mine.cli"):
        assert user.fetch(f"uv run --project moved {words}").cwd is None
        assert user.output(f"uv run --project moved {words} one") == "0.3 a 1.0 one"
    assert registry.asked == []
    user.write({"moved/uv.lock": LOCK.replace("1.0", "2.0")})
    assert user.find("uv run --project moved serve") is None


def test_a_folder_can_be_a_tool(user):
    settings = project("mine", more='scripts.go = "mine:main"')
    user.write({"pyproject.toml": settings, "mine.py": "main = print"})
    user.fetch("uvx .")
    assert user.output("uvx .") == user.output("uvx --from . go") == ""


def test_a_script_names_its_own_packages(user, registry, uv):
    registry.wheel("a", "1.0")
    script = (
        '\ufeff# /// script\r\n# dependencies = [\r\n#  "a",\r\n# ]\r\n# ///\r\nimport a; a.main()'
    )
    user.write({"s.py": script, "pyproject.toml": project("p", "absent")})
    user.fetch("uv run s.py")
    assert user.output("uv run s.py one") == user.output("pipx run s.py one") == "a 1.0 one"


def test_an_environment_that_nothing_describes_is_used_as_it_is(user):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    user.write({"s.py": "import sys; print(sys.prefix)", "t.py": "# /// script\n# ///\n"})
    assert user.output("uv run s.py") == str(user.project / ".venv")
    for command in ("uv run t.py", "uv run --with a s.py", "uvx python"):
        assert user.find(command) is None
    user.write({"pyproject.toml": project("p")})
    assert user.find("uv run s.py") is None


def test_extras_and_groups(user):
    more = """optional-dependencies = {x = ["b", "p[y]"], y = ["c", "p[x]"], z = ["d"]}
    [dependency-groups]
    dev = ["e", {include-group = "lint"}]
    lint = ["f", {include-group = "dev"}]
    docs = ["g"]"""
    user.write(
        {"pyproject.toml": project("p", "a", more=more), "r.txt": "# c\nh==1 \\\n --hash=s:0"}
    )
    for flags, names in {
        "": "a e f",
        "--no-dev --extra x": "a b c",
        "--all-extras --no-dev --group docs": "a b c d g",
        "--no-project --with-requirements r.txt": "h==1",
    }.items():
        needs = needs_of(user.launch(f"uv run {flags} s"))
        assert sorted({*needs.requirements, *needs.development}) == names.split()


def test_a_package_with_a_source_is_not_taken_from_the_registry(user):
    root = """[tool.uv]
    workspace.members = ["parts/*"]
    sources.b = {workspace = true}
    sources.d = {git = "http://127.0.0.1/d", tag = "v1"}
    sources.unused = [{index = "i"}]"""
    user.write(
        {
            "pyproject.toml": root,
            "uv.lock": LOCK + LOCK.replace('"a"', '"two"') * 2,
            "parts/s/pyproject.toml": project("s", "B", "c", more='[tool.uv.sources.c]\npath="c"'),
            "parts/s/c/pyproject.toml": project("c", "a", more="[build-system]"),
            "parts/b/pyproject.toml": project("b", "d", more="[build-system]"),
        }
    )
    needs = needs_of(user.launch("uv run --directory parts/s s"))
    assert sorted(needs.requirements) == ["a", "d[] @ git+http://127.0.0.1/d@v1"]
    assert needs.sources == [str(user.project / "parts/b"), str(user.project / "parts/s/c")]
    assert needs.locked == {"a": "1.0"}
    with pytest.raises(FetchFailed, match="not from a registry"):
        user.fetch("uv run --directory parts/s s")


def test_dependencies_can_be_in_a_file(user):
    more = 'dynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "r.txt"'
    user.write({"pyproject.toml": project("p", more=more), "r.txt": "a  # why\n\nb>1\n"})
    assert needs_of(user.launch("uv run s")).requirements == ["a", "b>1"]


@pytest.mark.parametrize(
    ("text", "words", "reason"),
    [
        ("[project", "s", "pyproject.toml is not valid"),
        ("project.dependencies = 1", "s", "is not valid at `project`"),
        (project("p", more='scripts."../s" = "a:b"'), "s", "is not valid at `../s`"),
        (project("p", more='scripts.s = "a:b()"'), "s", "is not valid at `a:b()`"),
        (project("p", more='dynamic = ["dependencies"]'), "s", "only a build can tell"),
        (project("p", "a", more='[tool.uv.sources.a]\nindex = "i"'), "s", "takes `a` from"),
        (project("p", "--no-binary=a"), "s", "not from a registry"),
        (project("p", more='requires-python = ">=3.99"'), "s", "needs Python >=3.99"),
        (project("p", "a", more='[tool.uv.sources.a]\npath = "absent"'), "s", "takes `a` from"),
        (project("p", "a", more='[tool.uv.sources.a]\npath = "r.txt"'), "s", "`a[] @ file:///"),
        ("", "--extra x s", "no extra named `x`"),
        ("", "--group x s", "no dependency group named `x`"),
        ("", "--directory absent s", "absent does not exist"),
        ("", "absent.py", "No such file"),
        ("", "--with-requirements r.txt s", "has the option `--index-url`;"),
    ],
)
def test_a_fault_in_a_project_is_named(user, text, words, reason):
    user.write({"pyproject.toml": text, "r.txt": "--index-url=http://127.0.0.1\n"})
    with pytest.raises(FetchFailed) as failed:
        user.fetch(f"uv run {words}")
    assert reason in str(failed.value) and user.find(f"uv run {words}") is None
