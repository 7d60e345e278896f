"""A world whose runs have a workspace, and which checks that nothing real has changed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import orjson

from probe.plan.placeholders import escape
from tests.support.needs import program
from tests.support.plans import step
from tests.support.world import World

#: `refused COMMAND...` fails unless the command does.
SHELL = 'set -e; refused() { if "$@" 2>/dev/null; then echo "it worked: $*" >&2; exit 1; fi; }\n'


def sh(script, name="s", **keys):
    """A step that runs a script in the plan's folder."""
    command = ["sh", "-c", escape(SHELL + script)]
    return step(name=name, command=command, cwd="{plan_dir}", **keys)


def steps(scripts):
    return "".join(sh(script, name) for name, script in scripts.items())


def put(folder, files):
    """A text that starts with `-> ` makes a link."""
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, bytes):
            path.write_bytes(text)
        elif text.startswith("-> "):
            path.symlink_to(text[3:])
        else:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)


def tree(top):
    """Each entry's mode and content."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in (*folders, *files)):
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(top))] = (path.lstat().st_mode, content)
    return found


def found(outcome):
    """The code of each step's finding."""
    return {finding.get("step"): finding["code"] for finding in outcome.receipt["findings"]}


def counts(outcome):
    record = outcome.receipt["workspace"]
    return record["created"], record["modified"], record["removed"]


class Space(World):
    """It lies outside /tmp, as a user's folders do. A view would make all of /tmp's read-only."""

    def __init__(self, mode, user):
        super().__init__(user)
        self.mode, self.footprint_file = mode, None
        self.move_to("/var/tmp")

    def move_to(self, parent):
        """Call it before anything is put there."""
        old, self.path = self.path, Path(tempfile.mkdtemp(prefix="w", dir=parent)).resolve()
        for entry in old.iterdir():
            shutil.move(entry, self.path)
        old.rmdir()
        for name in ("home", "store", "tmp", "project", "outside", "out"):
            setattr(self, name, self.path / name)
        self.receipt_file, self.report_file = self.out / "receipt.json", self.out / "report.txt"
        self.footprint_file = self.out / "footprint.json"
        self.env = {name: text.replace(str(old), str(self.path)) for name, text in self.env.items()}

    def sh(self, script, *flags, **options):
        return self.work(*flags, "--", "sh", "-c", SHELL + script, **options)

    def plan(self, text, *flags, **options):
        plan = self.write("plan.toml", f'version = 1\nname = "test"\n{text}')
        return self.work(plan, *flags, **options)

    def work(self, *words, changes=(), **options):
        """Run in this mode. Only the real paths that start with one of `changes` may change."""
        before = self.real(changes)
        outcome = self.run("run", *self.flags, *words, **options)
        assert self.real(changes) == before, outcome
        assert self.roots() == []
        return outcome

    @property
    def flags(self):
        mode = ["--workspace-mode", self.mode] if self.mode else []
        return [*mode, "--footprint", self.footprint_file]

    def real(self, but=()):
        return {
            p: v for p, v in tree(self.path).items() if not p.startswith(("out/", "store", *but))
        }

    def footprint(self, actor="command"):
        return orjson.loads(self.footprint_file.read_bytes())["actors"][actor]

    def changed(self, actor="command"):
        return {file["path"]: file["change"] for file in self.footprint(actor)["files"]}

    def git(self, *words, cwd=None):
        """As the world's user, outside any run."""
        settings = ["user.name=Test", "user.email=t@example.invalid", "protocol.file.allow=always"]
        command = [program("git"), *(w for text in settings for w in ("-c", text)), *words]
        process = self.spawn(command, cwd=cwd or self.project, stderr=subprocess.STDOUT)
        output = process.communicate()[0].decode()
        assert process.returncode == 0, output
        return output

    def commit(self, files, folder=None):
        put(folder := folder or self.project, files)
        for words in (["init", "-q"], ["add", "--force", "."], ["commit", "-qm", "Start"]):
            self.git(*words, cwd=folder)
