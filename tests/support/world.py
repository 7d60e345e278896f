"""A scratch user: a home, a store and a temporary folder, and the real command run as that user."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
import psutil

from receipts.verify import problems

COMMAND = str(Path(sys.executable).with_name("genesis-probe"))
NOBODY = 65534
#: Each wait of a test is this many times as long. An emulated machine sets it.
PATIENCE = float(os.environ.get("PROBE_TESTS_PATIENCE", 1))


def eventually(condition, seconds=30):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds * PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.01)
    return value


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    receipt: dict | None
    report: str

    @property
    def error(self):
        """The receipt's code and phase, or None."""
        error = self.receipt["error"]
        return error and (error["code"], error["phase"])

    @property
    def codes(self):
        return {finding["code"] for finding in self.receipt["findings"]}

    @property
    def diagnostics(self):
        return self.receipt["diagnostics"]

    def __repr__(self):
        return f"exit {self.status}\n{self.stdout[-2000:]}\n{self.stderr[-3000:]}\n{self.report}"


class World:
    def __init__(self, user=None):
        self.user = user
        # Short, so that the root really goes under this TMPDIR.
        self.path = Path(tempfile.mkdtemp(prefix="w", dir="/tmp")).resolve()
        for name in ("home", "store", "tmp", "project", "outside", "out"):
            setattr(self, name, self.path / name)
            (self.path / name).mkdir()
        self.receipt_file = self.out / "receipt.json"
        self.report_file = self.out / "report.txt"
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "GENESIS_PROBE_STORE": str(self.store),
        }
        self.started = []

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def hand_over(self):
        """Give the world's user whatever the test has made since."""
        if self.user is not None:
            owner = f"{self.user}:{self.user}"
            subprocess.run(["chown", "-hRf", "--from=0", owner, self.path], check=False)

    def spawn(self, argv, env=None, **options):
        """Start any program as this world's user. It is ended with the world."""
        if self.user is not None:
            self.hand_over()
            options |= {"user": self.user, "group": self.user, "extra_groups": []}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in argv],
            env=self.env | (env or {}),
            **{"cwd": self.project, **pipes, **options},
        )
        self.started.append(process)
        return process

    def cli(self, *words, **options):
        """Run `genesis-probe WORDS` to its end."""
        return self.finish(self.spawn([COMMAND, *words], **options))

    def start(self, *words, **options):
        """Start a verb that runs a stack, with its receipt and private report captured."""
        cut = words.index("--") if "--" in words else len(words)
        flags = ["--receipt", self.receipt_file, "--private-report", self.report_file]
        return self.spawn([COMMAND, *words[:cut], *flags, *words[cut:]], **options)

    def finish(self, process, timeout=120):
        """Whatever the run did, its receipt must be sound."""
        streams = process.communicate(timeout=timeout * PATIENCE)
        stdout, stderr = ((data or b"").decode(errors="replace") for data in streams)
        report = self.report_file.read_text() if self.report_file.exists() else ""
        if self.receipt_file.exists():
            assert problems(self.receipt_file.read_bytes()) == [], stderr + report
        return Outcome(process.returncode, stdout, stderr, self.receipt(), report)

    def run(self, *words, **options):
        return self.finish(self.start(*words, **options))

    def run_plan(self, text, *flags, **options):
        """Run a plan; `version` and `name` are added."""
        plan = self.write("plan.toml", f'version = 1\nname = "test"\n{text}')
        return self.run("run", plan, *flags, **options)

    def receipt(self):
        return orjson.loads(self.receipt_file.read_bytes()) if self.receipt_file.exists() else None

    def roots(self):
        return list(self.tmp.glob("gp-*"))

    def warden_of(self, runner):
        """Call it once a child is running, when the runner has no other process."""
        (warden,) = psutil.Process(runner.pid).children()
        return warden

    def survivors(self, processes):
        alive = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def strays(self):
        """Living processes whose working folder is, or was, in one of this world's roots."""
        found = []
        for process in psutil.process_iter():
            # Another test's process may be in a folder whose path is too long to be read.
            with suppress(OSError, psutil.Error):
                found += [process] * process.cwd().startswith(f"{self.tmp}/")
        return found

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()
        shutil.rmtree(self.path, ignore_errors=True)


def is_root():
    return os.geteuid() == 0
