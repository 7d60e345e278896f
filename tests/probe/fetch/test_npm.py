import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from probe.fetch.cache import FetchFailed, Package

pytestmark = pytest.mark.usefixtures("npm")


def installed(name, version, **fields):
    manifest = json.dumps({"name": name, "version": version, **fields})
    return {f"node_modules/{name}/package.json": manifest}


def link(user, name, target):
    user.write({f"node_modules/{target}": "#!/bin/sh\necho own\n"})
    (user.project / "node_modules" / target).chmod(0o755)
    (user.project / "node_modules/.bin").mkdir(exist_ok=True)
    (user.project / "node_modules/.bin" / name).symlink_to(f"../{target}")


def test_an_exact_version_is_fetched_once_and_its_arguments_go_nowhere(user, registry):
    registry.npm("helper", "1.0.0")
    registry.npm("@s/a", "1.0.0", dependencies={"helper": "1"})
    registry.npm("@s/a", "2.0.0")
    (user.home / ".npmrc").write_text("package-lock=false\nbin-links=false\nsave=false\n")
    command = "npx -y @s/a@1.0.0 --key hidden-word {secret.X}"
    assert user.find(command) is None
    fetched = user.fetch(command)
    assert user.output(command) == "@s/a 1.0.0 --key hidden-word {secret.X}"
    files = sorted(Path(fetched.folder, "node_modules/@s/a").iterdir())
    listing = "".join(f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\0" for f in files)
    digest = hashlib.sha256(listing.encode()).hexdigest()
    assert fetched.packages == [Package("npm", "@s/a", "1.0.0", digest)]
    kept = [
        path.read_bytes()
        for path in user.top.rglob("*")
        if path.is_file() and not path.is_symlink()
    ]
    assert b"hidden-word" not in b"".join(kept)
    registry.asked.clear()
    assert user.fetch(command) == user.find(command) == fetched and registry.asked == []


def test_latest_is_asked_for_again(user, registry):
    registry.npm("a", "1.0.0")
    first = user.fetch("npx a@latest")
    assert user.fetch("npx a@latest") == first
    registry.npm("a", "1.1.0")
    assert user.fetch("npx a@latest").packages[0].version == "1.1.0"
    assert user.output("npx a@latest") == "a 1.1.0"
    assert subprocess.check_output(first.program) == b"a 1.0.0\n"


def test_scripts_run_only_when_allowed_and_leave_the_digest_alone(user, registry):
    registry.npm("a", "1.0.0", scripts={"postinstall": f": > {user.mark}; : > built"})
    user.write({".npmrc": "ignore-scripts=false\nregistry=http://127.0.0.1:1\n"})
    user.write({"package.json": json.dumps({"scripts": {"preinstall": f": > {user.mark}"}})})
    without = user.fetch("npx a@1.0.0")
    assert not user.mark.exists()
    assert "a@1.0.0: skipped the install scripts of a; --allow-scripts runs them" in user.said
    allowed = user.fetch("npx a@1.0.0", allow_scripts=True)
    assert user.mark.exists() and Path(allowed.folder, "node_modules/a/built").exists()
    assert allowed.packages == without.packages and user.fetch("npx a@1.0.0") == allowed


def test_a_dependency_from_git_is_not_prepared(user, registry):
    manifest = {"name": "b", "version": "1.0.0", "scripts": {"prepare": f": > {user.mark}"}}
    user.write({"b/package.json": json.dumps(manifest)})
    git = "git -C b -c user.name=n -c user.email=n@example.test"
    subprocess.run(f"{git} init -q && {git} add . && {git} commit -qm m", shell=True, check=True)
    registry.npm("a", "1.0.0", dependencies={"b": f"git+file://{user.project}/b"})
    with pytest.raises(FetchFailed, match="add --allow-scripts"):
        user.fetch("npx a")
    assert not user.mark.exists() and user.installs() == []


@pytest.mark.parametrize("spec", ["u/r", "github:u/r", "a.tgz", "a@..", "a@b.tgz", "a@file:b"])
def test_a_source_that_is_no_registry_is_refused(user, spec):
    (user.bin / "npm").unlink()
    with pytest.raises(FetchFailed, match=r"not from a registry.*--allow-scripts"):
        user.fetch(f"npx {spec}")


def test_a_url_is_fetched_when_allowed(user, registry):
    command = f"npx {registry.npm('a', '1.0.0')}"
    assert user.fetch(command, allow_scripts=True).packages[0].name == "a"
    assert user.output(command) == "a 1.0.0"


def test_the_program_is_chosen_as_npx_chooses_it(user, registry):
    registry.npm("a", "1.0.0", {"b.js": ""}, bin={"one": "main.js", "two": "b.js"})
    with pytest.raises(FetchFailed, match=r"no main program \(it has one, two\)"):
        user.fetch("npx a@1.0.0")
    assert user.find("npx a@1.0.0") is None
    assert user.output("npx -p a@1.0.0 one") == "a 1.0.0"
    assert user.output("npx -p a@1.0.0 node -p 6*7") == "42"
    with pytest.raises(FetchFailed, match="no program named `three`"):
        user.fetch("npx -p a@1.0.0 three")


def test_a_failure_gives_the_words_of_npm(user):
    with pytest.raises(FetchFailed, match=r"(?s)cannot fetch absent: npm failed.*404"):
        user.fetch("npx absent")
    (user.bin / "npm").unlink()
    with pytest.raises(FetchFailed, match="npm is not on PATH"):
        user.fetch("npx absent")


def test_an_npm_that_is_too_old_is_named(user):
    (user.bin / "npm").unlink()
    (user.bin / "npm").write_text('#!/bin/sh\necho {} > "${2#--prefix=}/package-lock.json"\n')
    (user.bin / "npm").chmod(0o755)
    with pytest.raises(FetchFailed, match="npm 7 or later"):
        user.fetch("npx a")


def test_a_package_in_the_project_needs_no_fetch(user, registry):
    user.write(installed("@s/a", "1.2.0", bin={"a": "a.sh", "other": "b.sh"}))
    user.write({"node_modules/@s/a/dist/package.json": '{"type": "module"}'})
    link(user, "a", "@s/a/dist/a.sh")
    for words in ("@s/a", "--no @s/a@^1", "-p @s/a@1.2.0 a", "a"):
        assert user.fetch(f"npx {words}").packages[0].name == "@s/a"
        assert user.output(f"npx {words}") == "own"
    for words in ("@s/a@2", "@s/a@latest", "a@1", "-p @s/a -p b a", "-p @s/a -p u/r a", "b"):
        assert user.find(f"npx {words}") is None
    with pytest.raises(FetchFailed, match="run `npm install`"):
        user.fetch("npx --no b")
    assert registry.asked == []


def test_a_digest_covers_the_files_of_the_package_alone(user):
    user.write(installed("a", "1.0.0", bin="a.sh"))
    link(user, "a", "a/a.sh")
    before = user.find("npx a").packages
    user.write({"node_modules/a/node_modules/b/index.js": ""})
    assert user.find("npx a").packages == before
    user.write({"node_modules/a/lib/node_modules/index.js": ""})
    assert user.find("npx a").packages != before


def test_a_folder_is_run_where_it_is(user):
    user.write({"package.json": '\ufeff{"name": "mine", "bin": "m.js"}', "m.js": "console.log(1)"})
    assert user.output("npx .") == user.output("npx mine") == "1"
    with pytest.raises(FetchFailed, match="no program named `other`"):
        user.fetch("npx -p . other")


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [("{", "is not valid"), ('{"name": "a", "version": "<b>", "bin": "a.sh"}', "no valid name")],
)
def test_a_bad_manifest_is_named(user, manifest, reason):
    user.write({"node_modules/a/package.json": manifest})
    link(user, "a", "a/a.sh")
    with pytest.raises(FetchFailed, match=reason):
        user.fetch("npx a")
