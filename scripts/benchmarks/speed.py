"""The speed targets. Rivals run in turn, round after round, and their medians are compared.

Everything runs in the tests' throw-away layer, each command with a new home and new scratch
folders. The probe runs at level `confined`. A run that fails ends the benchmark; a missed target
is reported, and is no failure.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from probe.fetch import cache
from probe.fetch.launch import parse
from probe.workspace import toolchains
from tests.support import namespace, plans
from tests.support.certificates import Authority
from tests.support.servers.api import Api

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parents[1] / ".tools"
PROBE = str(Path(sys.executable).with_name("genesis-probe"))
RUN = [PROBE, "run", "--level", "confined", "--"]
TRACED = "%file,%network,fchmod,fchown,fsetxattr,fremovexattr"
STRACE = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, "-e", f"trace={TRACED}"]
CREATE = """
import os, tempfile
os.chdir(tempfile.mkdtemp())
for number in range({}):
    os.close(os.open(str(number), os.O_WRONLY | os.O_CREAT))
"""
READ = """
import os, sys
for number in range({}):
    os.close(os.open(f"{{sys.argv[1]}}/{{number % 1000}}", os.O_RDONLY))
"""
SANDLOCK = """
import os, sys
sys.path.append(sys.argv[1])
from sandlock import Sandbox
sys.exit(not Sandbox(fs_readable=["/"], fs_writable=[os.environ["TMPDIR"]]).run(["true"]).success)
"""
REQUESTS = """
import http.client, os, socket, ssl, sys
link = http.client.HTTPConnection("api.test")
secure = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
link.sock = secure.wrap_socket(
    socket.create_connection((sys.argv[1], int(sys.argv[2]))), server_hostname="api.test")
for _ in range(int(sys.argv[3])):
    link.request("GET", "/small", None, {"Authorization": "Bearer " + os.environ["TOKEN"]})
    assert link.getresponse().read() == b"ok"
"""

Command = list[str]


class Row(NamedTuple):
    what: str
    ours: float
    theirs: float
    target: float


class Bench:
    def __init__(self, scratch: Path, rounds: int) -> None:
        self.scratch, self.rounds = scratch, rounds
        self.home, self.tmp = Path("/tmp/home"), Path("/tmp/tmp")
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GENESIS_PROBE_STORE": str(self.home / "store"),
        }

    def race(
        self, *commands: Command, cwd: Path | None = None, factor: int = 1, copied: bool = False
    ) -> list[float]:
        """The median seconds of each command. The first round only warms the caches.

        With `copied`, each works in a new copy of `cwd`.
        """
        times: list[list[float]] = [[] for _ in commands]
        for _ in range(self.rounds * factor + 1):
            for command, seconds in zip(commands, times, strict=True):
                seconds.append(self._time(command, cwd or self.home, copied))
        return [statistics.median(seconds[1:]) for seconds in times]

    def sandboxed(self, command: Command) -> Command:
        package = TOOLS / "sandbox-runtime/node_modules/@anthropic-ai/sandbox-runtime"
        line = shlex.join(["env", f"TMPDIR={self.tmp}", *command])
        return ["node", str(HERE / "sandboxed.mjs"), str(package), str(self.tmp), line]

    def _time(self, command: Command, cwd: Path, copied: bool) -> float:
        with namespace.fresh():
            self.home.mkdir()
            self.tmp.mkdir()
            cwd = shutil.copytree(cwd, self.home / "project") if copied else cwd
            began = time.perf_counter()
            done = subprocess.run(
                command, cwd=cwd, env=self.env, stdin=subprocess.DEVNULL, capture_output=True
            )
            seconds = time.perf_counter() - began
        if done.returncode:
            output = (done.stdout + done.stderr).decode(errors="replace")[-3000:]
            raise SystemExit(f"{shlex.join(command)} failed:\n{output}")
        return seconds


def embedded(bench: Bench) -> Iterator[Row]:
    rehearse = [PROBE, "rehearse", "--level", "confined"]
    ours, floor = bench.race(rehearse, [sys.executable, "-c", "import mcp"])
    yield Row("embedded rehearsal / `import mcp`", ours, floor, 2)


def bigdata(bench: Bench) -> Iterator[Row]:
    for browser in filter(shutil.which, ("chromium", "chromium-headless-shell")):
        app = ["--neo", str(TOOLS / "neo/package"), "--browser", str(shutil.which(browser))]
        rehearse = [PROBE, "rehearse", "--level", "confined", "--app", "bigdata", *app]
        ours, floor = bench.race(rehearse, [sys.executable, str(HERE / "floor.py"), *app])
        yield Row(f"BigData rehearsal / its floor, `{browser}`", ours, floor, 1.35)


def launch(bench: Bench) -> Iterator[Row]:
    """sandlock runs on our interpreter, so that both sides have the same start."""
    sandlock = [sys.executable, "-c", SANDLOCK, *map(str, TOOLS.glob("sandlock/lib/*/site-*"))]
    ours, node, python = bench.race([*RUN, "true"], bench.sandboxed(["true"]), sandlock, factor=3)
    yield Row("`run -- true` / sandbox-runtime", ours, node, 0.4)
    yield Row("`run -- true` / sandlock's Python API", ours, python, 1.25)


def files(bench: Bench) -> Iterator[Row]:
    """Added cost: less the same wrapper's time for no file, and less the bare cost.

    Ours includes listing and erasing the files, which the others leave behind.
    """
    work = [[sys.executable, "-I", "-S", "-c", CREATE.format(count)] for count in (10_000, 0)]
    wrappers: list[Callable[[Command], Command]]
    wrappers = [list, RUN.__add__, STRACE.__add__, bench.sandboxed]
    times = bench.race(*(wrap(command) for wrap in wrappers for command in work))
    bare, ours, strace, sandbox = (a - b for a, b in zip(times[::2], times[1::2], strict=True))
    yield Row("10,000 files, added / strace", ours - bare, strace - bare, 0.7)
    yield Row("10,000 files, added / sandbox-runtime", ours - bare, sandbox - bare, 1)


def reads(bench: Bench) -> Iterator[Row]:
    """Added cost, as for `files`. A protected path puts every open through the observer."""
    (folder := bench.scratch / "read").mkdir()
    (protected := bench.scratch / "protected").mkdir()
    for number in range(1000):
        (folder / str(number)).touch()
    work = [[sys.executable, "-I", "-S", "-c", READ.format(n), str(folder)] for n in (20_000, 0)]
    wrappers = ([], [*RUN[:-1], f"--protect={protected}", "--"], STRACE)
    times = bench.race(*(wrapper + command for wrapper in wrappers for command in work))
    bare, ours, strace = (a - b for a, b in zip(times[::2], times[1::2], strict=True))
    yield Row(
        "20,000 reads beside a protected path, added / strace", ours - bare, strace - bare, 0.5
    )


def build(bench: Bench) -> Iterator[Row]:
    """Python compiles the sources of the installed packages, and writes one file for each."""
    packages, project = Path(sysconfig.get_path("purelib")), bench.scratch / "sources"
    for source in (sources := list(packages.rglob("*.py"))):
        (target := project / source.relative_to(packages)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    command = [sys.executable, "-I", "-m", "compileall", "-q", "."]
    viewed = [*RUN[:-1], "--workspace-mode=view", "--", *command]
    ours, bare = bench.race(viewed, command, cwd=project, copied=True)
    yield Row(f"compiling {len(sources):,} modules in a view / bare", ours, bare, 1.15)


def suite(bench: Bench) -> Iterator[Row]:
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    bare, ours, start = bench.race(tests, [*RUN, *tests], [*RUN, "true"], cwd=TOOLS / "library")
    yield Row("click's tests, launch aside / bare", ours - start, bare, 1.15)


def store(bench: Bench) -> Iterator[Row]:
    folders = {count: bench.scratch / f"store-{count}" for count in (10_000, 100)}
    for count, folder in folders.items():
        subprocess.run([sys.executable, HERE / "store.py", folder, str(count)], check=True)
    for words in (["list"], ["show", "latest"]):
        commands = (
            ["env", f"GENESIS_PROBE_STORE={folder}", PROBE, "receipts", *words]
            for folder in folders.values()
        )
        many, few = bench.race(*commands, factor=2)
        yield Row(f"`receipts {' '.join(words)}`, 10,000 / 100 stored", many, few, 2)


def gateway(bench: Bench) -> Iterator[Row]:
    """A `remote` host on loopback, with a secret in each request. Start-up is subtracted."""
    authority = Authority(bench.scratch)
    trusting = ["env", f"SSL_CERT_FILE={authority.file}", f"TOKEN={os.urandom(16).hex()}"]
    with (
        Api(("127.0.0.1", 0), authority.server_context("api.test")) as server,
        namespace.covered("/etc", without=["hosts"]),
    ):
        Path("/etc/hosts").write_text("127.0.0.1 api.test\n")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port, commands = server.server_address[1], []
        for count in ("1001", "1"):
            client = [sys.executable, "-I", "-S", "-c", REQUESTS, "api.test", str(port), count]
            (plan := bench.scratch / f"gateway-{count}.toml").write_text(
                plans.table("", version=1, name="bench", secrets={"token": {}, "other": {}})
                + plans.table(
                    "[hosts.api]", match=f"api.test:{port}", remote=True, secrets=["token"]
                )
                + plans.step(command=client, env={"TOKEN": "{secret.token}"}, expect_hosts=["api"])
                + plans.allow(connect=f"127.0.0.1:{port}")
            )
            commands += [[*trusting, PROBE, "run", "--allow-remote", str(plan)], trusting + client]
        ours, direct, our_start, start = bench.race(*commands, factor=2)
        server.shutdown()
    yield Row("1,000 HTTPS requests, gateway / direct", ours - our_start, direct - start, 3)


def view(bench: Bench) -> Iterator[Row]:
    """The time that a view adds to the start, for a project of 50,000 files and 20 toolchains."""
    project, home = bench.scratch / "project", bench.scratch / "home"
    for number in range(50_000):
        (folder := project / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).touch()
    for name, _ in toolchains.folders()[:60:3]:
        (home / name).mkdir(parents=True, exist_ok=True)
    plain = ["env", f"HOME={home}", *RUN[:-1]]
    commands = ([*plain, "--workspace-mode=view", "--", "true"], [*plain, "--", "true"])
    ours, theirs = bench.race(*commands, cwd=project, factor=3)
    yield Row("start of a view / a plain run and 0.1 s", ours, theirs + 0.1, 1)


def audit(bench: Bench) -> Iterator[Row]:
    """The same calls, made bare to the same fetched program."""
    config, project = (
        HERE.parents[1] / "tests/support/servers/popular.json",
        bench.scratch / "audit",
    )
    project.mkdir()
    os.environ["XDG_CACHE_HOME"] = str(TOOLS / "popular")
    path = f"PATH={TOOLS}/node22/bin:{os.environ['PATH']}"
    given = ["env", f"XDG_CACHE_HOME={TOOLS / 'popular'}", path]
    shutil.copy(config, project / ".mcp.json")
    for name in ("sequential-thinking", "filesystem", "github", "time"):
        entry = json.loads(config.read_bytes())["mcpServers"][name]
        launch = parse([entry["command"], *entry["args"]], str(project))
        fetched = launch and cache.find(launch)
        assert launch is not None and fetched is not None
        ours = [*given, PROBE, "audit", "--offline", "--json", f"--server={name}"]
        env = bench.env | {"GENESIS_PROBE_STORE": str(bench.scratch / "store"), "TMPDIR": "/tmp"}
        found = subprocess.run(ours, cwd=project, env=env, capture_output=True, check=True).stdout
        (calls := bench.scratch / "calls.json").write_bytes(found)
        bare = [*given, sys.executable, "-I", "-S", str(HERE / "bare_calls.py"), str(calls), name]
        audited, direct = bench.race(
            ours, [*bare, *fetched.program, *launch.arguments], cwd=project
        )
        yield Row(f"audit of `{name}` / its bare calls and 1 s", audited, direct + 1, 1)


CASES = {
    case.__name__: case
    for case in (embedded, bigdata, launch, files, reads, build, suite, store, gateway, view, audit)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=7, help="rounds for each case")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {min(unknown)}")
    namespace.enter([HERE.parents[1], Path(sys.prefix), Path(sys.base_prefix)])
    if not namespace.inside():
        raise SystemExit("The benchmark needs network and mount namespaces.")
    print("| Ratio | Ours | Theirs | Measured | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.rounds)
        for name in arguments.cases or CASES:
            for what, ours, theirs, target in CASES[name](bench):
                verdict = "met" if ours <= target * theirs else "missed"
                cells = f"{ours:.3f} s | {theirs:.3f} s | {ours / theirs:.2f} | {target}, {verdict}"
                print(f"| {what} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
