"""Finds the settings and allowances that would settle a cause, the likeliest to work first."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress

from probe.containment import overlap, within
from probe.kernel import advice, settings
from probe.plan import project
from probe.plan.placeholders import escape
from probe.plan.toml_text import inline, quote
from probe.report import globs, hosts, random_names, wants
from probe.report.causes import FAILURES, Cause
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from probe.starter.launchers import caution, is_own_traffic
from receipts.codes import Code

_PYTEST_CACHE = "-o cache_dir={root}/tmp/pytest"
#: Programs whose outside writes one variable moves: the path's pattern, the variable, its value.
_KNOWN = (
    (r".*/memory\.jsonl?(\..*)?", "MEMORY_FILE_PATH", "{root}/work/memory.jsonl"),
    (r".*/\.coverage(\..*)?", "COVERAGE_FILE", "{root}/work/.coverage"),
    (r"/tmp/tmux-\d+(/.*)?", "TMUX_TMPDIR", "{root}/tmp"),
    (r".*/target(/(debug|release|\.rustc_info\.json).*)", "CARGO_TARGET_DIR", "{root}/work/target"),
    # pytest builds its cache under this name, wherever a project's `cache_dir` puts it.
    (r".*/(\.pytest_cache|pytest-cache-files-[^/]+)(/.*)?", "PYTEST_ADDOPTS", _PYTEST_CACHE),
)
#: Java takes neither folder from the environment.
_JAVA = "-Djava.io.tmpdir={root}/tmp -Duser.home={root}/home"
_DATABASE = r".*\.(db|sqlite3?)(-wal|-shm|-journal)?"
_SQLITE = b"SQLite format 3\0"
#: The allowance that names the child, for each code that has one.
_BY_CHILD = {
    Code.PROCESS_LEFT_BEHIND: "linger",
    Code.IPC_LEFT_BEHIND: "linger",
    Code.OUTLIVED_INPUT: "linger",
    Code.SECRET_IN_ARGUMENTS: "secret_argument",
    Code.OUTSIDE_SIGNAL: "signal",
    Code.SECRET_LEAK: "secret_in",
}
#: What the program could do instead, where `Code.next_step` would repeat the allowance.
_REMEDIES = {
    Code.PROCESS_LEFT_BEHIND: "run it in the foreground; in a shell line, put `exec` before it",
    Code.IPC_LEFT_BEHIND: "make it remove the object before it ends",
    Code.OUTLIVED_INPUT: "make it exit at the end of its input",
    Code.SECRET_IN_ARGUMENTS: "pass the secret in a variable, or on stdin",
    Code.OUTSIDE_SIGNAL: "look for a stale pid file, or a `pkill`",
}
_TRUST = "if it brings its own roots, give it the file that $NODE_EXTRA_CA_CERTS names"
_SECRET_FILES = (Code.SECRET_LEAK, Code.SECRET_IN_TRANSIENT_FILE, Code.SECRET_SCAN_INCOMPLETE)


class Fixes:
    def __init__(self, run: Run, causes: list[Cause]) -> None:
        self._run = run
        self._causes = causes
        self._failed = {cause.child for cause in causes if cause.code in FAILURES}
        #: There is no plan file of the user's to edit, so a fix is a flag.
        self._flags = run.loaded.wraps or run.options.mode != "run"
        shared = ("/", "/tmp", "/var/tmp", "/dev/shm", os.path.dirname(run.root), "~")
        self._shared = {os.path.realpath(os.path.expanduser(folder)) for folder in shared}

    def of(self, cause: Cause) -> list[str]:
        code, targets = cause.code, cause.targets
        if code == Code.OUTSIDE_WRITE and targets:
            return self._for_write(cause)
        if code == Code.FORBIDDEN_CHANGE and targets:
            steady = [random_names.steady(target, False) for target in targets]
            allowed = self._allow(
                "change", globs.covering(steady, {"~", ".", "/tmp", "", "{root}"})
            )
            return ["make it write elsewhere, such as in a temporary folder", allowed]
        if code == Code.NETWORK_DENIED and (names := hosts.names_in(cause.faults)):
            return self._for_names(cause, names[: 2 * globs.FEW])
        if code == Code.TRAFFIC_UNREAD and (names := hosts.names_in(cause.faults)):
            unread = f"to let it reach the host unread, {self._allow('connect', names)}"
            return [_TRUST, self._allow("attempt", names), unread]
        if code == Code.NETWORK_DENIED and targets:
            return self._for_network(cause)
        if code in (Code.OUTSIDE_ATTEMPT, Code.PROTECTED_IN_OWN_HOME) and targets:
            return [*self._settings(cause), self._tolerate(cause)]
        if code == Code.PROTECTED_READ and targets:
            return self._in_order(cause, [code.next_step], self._tolerate(cause))
        if code in _SECRET_FILES and targets:
            return [self._allow("secret_in", self._secret_files(targets))]
        is_stream = not any(fault.operation for fault in cause.faults)
        if code == Code.SECRET_SCAN_INCOMPLETE and cause.child and is_stream:
            return [self._allow("secret_in", [cause.child])]
        if code in _BY_CHILD and cause.child:
            remedy = [_REMEDIES[code]] if code in _REMEDIES else []
            return [self._allow(_BY_CHILD[code], [cause.child]), *remedy]
        if code in FAILURES:
            return self._for_failure(cause)
        if any(fault.operation and not fault.detail for fault in cause.faults):
            hidden = advice.for_unreadable_child(settings.read())
            return [hidden if code == Code.EVIDENCE_UNAVAILABLE else code.next_step]
        return _general(cause)

    def _for_failure(self, cause: Cause) -> list[str]:
        if any(other.child == cause.child and other.targets for other in self._causes
               if other is not cause and not other.is_warning):  # fmt: skip
            # It probably failed because it was denied, and that has its own fix.
            return self._from_home(cause.child)
        found = [*self._from_home(cause.child), *self._launcher(cause.child)]
        # glibc's semaphores and Python's shared memory work there, and are not worth a word.
        private = [
            n
            for n in self._run.processes.totals.shared_memory
            if not n.startswith(("sem.", "psm_"))
        ]
        if private:
            found.append(
                f"use a file under $TMPDIR instead of /dev/shm/{private[0]}: a run has a private "
                "/dev/shm for shared memory, which `stat`, listing and plain reads do not reach"
            )
        return [*found, *_general(cause)]

    def _for_names(self, cause: Cause, names: list[str]) -> list[str]:
        others = [_address(f) for f in cause.faults if _is_address(f)][: 2 * globs.FEW]
        targets = [*names, *dict.fromkeys(others)]
        remedies = [f"to let it reach the real host unread, {self._allow('connect', targets)}"]
        if not self._flags:
            tables = "".join(hosts.declaration(name, cause.faults) for name in names)
            remedies.insert(0, f"to answer in the host's place, add{tables}")
        elif not self._run.plan.sinkhole:
            remedies.insert(0, "to see what it would send, with nothing leaving, add --sinkhole")
        own = any(is_own_traffic(fault.program) for fault in cause.faults)
        fixes = self._in_order(cause, remedies, self._allow("attempt", targets))
        return [*self._launcher(cause.child, fetching=own), *fixes]

    def _for_network(self, cause: Cause) -> list[str]:
        listens = [f for f in cause.faults if f.operation in ("listen", "bind")]
        reached = [f for f in cause.faults if _is_address(f)]
        addresses = list(dict.fromkeys(map(_address, reached)))[: 2 * globs.FEW]
        listen = [("listen", str(cause.child))] if listens else []
        if not addresses and not listens:
            return _general(cause)
        if not addresses:
            return [self._allowances(listen), "make it bind 127.0.0.1"]
        connect = self._allowances(listen + [("connect", address) for address in addresses])
        if "*:53" in addresses:
            connect = f"to let it look up host names, and then see what it calls, {connect}"
        tolerate = self._allowances(listen + [("attempt", address) for address in addresses])
        fixes = self._in_order(cause, [connect], tolerate)
        own = any(is_own_traffic(fault.program) for fault in reached)
        return [*self._launcher(cause.child, fetching=own), *fixes]

    def _for_write(self, cause: Cause) -> list[str]:
        hints = dict.fromkeys(hint for fault in cause.faults for hint in self._hints(fault))
        allowed = self._write_allowance(cause)
        remedies = [*filter(None, [allowed]), *hints]
        rest = self._in_order(cause, remedies, self._tolerate(cause))
        return [*self._disposable(cause), *self._settings(cause), *rest]

    def _disposable(self, cause: Cause) -> list[str]:
        """What would make these writes land in the root."""
        run, places = self._run, {fault.place for fault in cause.faults}
        if run.options.mode != "run":
            return []
        if not run.scope:
            fits = "project" in places and not project.unfit(run.binding.project)
            return [f"{self._workspace([])}, so that it writes to a disposable view"] * fits
        holders = [wants.holder_in_home(target) for target in cause.targets if "home" in places]
        shared = [folder.shown for folder in run.scope.folders]
        wanted = [path for path in dict.fromkeys(holders) if path and path not in shared]
        # A copy cannot stand in at the real path, which this program has used.
        is_view = run.processes.stage and run.processes.stage.mounts
        return [self._workspace(wanted)] if wanted and is_view else []

    def _from_home(self, child: str | None) -> list[str]:
        run = self._run
        if not child or run.options.mode != "run" or run.receipt.level != "confined":
            return []
        if not (missed := wants.missed(run, child)[: globs.FEW]):
            return []
        shares = [path for path in missed if run.scope or not wants.comes_along(path)]
        lack = f"its disposable home lacks {' and '.join(missed)}, which your real home has"
        return [f"{lack}; {self._workspace(shares)}"]

    def _workspace(self, shares: list[str]) -> str:
        """The flags or keys for a workspace with these shares."""
        if self._flags:
            flags = ["--workspace"] * (not self._run.scope)
            return "add " + " ".join([*flags, *(f"--share {shlex.quote(path)}" for path in shares)])
        if not shares:
            return "add a [workspace] table"
        return f"add share = {inline(shares)} to [workspace]"

    def _in_order(self, cause: Cause, remedies: list[str], tolerate: str) -> list[str]:
        """A program that went on after the denial needs no more than to be excused."""
        if cause.child not in self._failed and not self._run.findings.halted:
            return [tolerate, *remedies]
        return [*remedies[: globs.FEW - 1], f"if it works without that, {tolerate}"]

    def _settings(self, cause: Cause) -> list[str]:
        """Variables that move the paths into the root."""
        run, env = self._run, {}
        actor = run.plan.actors.get(cause.child or "")
        for fault in cause.faults:
            for pattern, variable, value in _KNOWN:
                if re.fullmatch(pattern, fault.target):
                    env[variable] = value
            for variable, value in actor.env.items() if actor else ():
                real = value.replace("{plan_dir}", run.loaded.folder)
                if (
                    real.startswith("/")
                    and real != "/"
                    and within(fault.target, os.path.realpath(real))
                ):
                    env[variable] = f"{{root}}/work/{os.path.basename(real)}"
            if fault.program == "java" and fault.place in ("temporary", "home"):
                env["JAVA_TOOL_OPTIONS"] = _JAVA
        if not env or run.options.mode != "run":
            return []
        if run.loaded.wraps:
            return ["add " + " ".join(f"--env {shlex.quote(f'{n}={v}')}" for n, v in env.items())]
        return [f"set env = {{ {inline(env)[1:-1]} }}"]

    def _hints(self, fault: Fault) -> Iterable[str]:
        if re.fullmatch(_DATABASE, fault.target) or self._is_database(fault.target):
            yield (
                "SQLite opens a database for writing even to read it; use a file: URI with "
                "mode=ro, or copy it in as a fixture"
            )
        elif fault.operation.startswith("link"):
            yield (
                "a hard link would let it change the outside file; make it copy, as with "
                "`git clone --no-hardlinks` or UV_LINK_MODE=copy"
            )
        elif fault.place == "home":
            yield "it ignored HOME; look for a setting that moves this path under {root}"
        elif fault.place == "temporary":
            yield "it ignored TMPDIR; look for a setting that moves this path under {root}/tmp"

    def _write_allowance(self, cause: Cause) -> str | None:
        """None if the allowance would have to cover a shared folder, or would be refused."""
        paths: dict[str, str] = {}  # Each with the command that must make it first, if any.
        for fault in (fault for fault in cause.faults if fault.target):
            path, folder = fault.target, os.path.dirname(fault.target)
            changes_entry = not re.search(
                "open|creat|trunc|ch(mod|own)|utime|attr|ioctl", fault.operation
            )
            if os.path.exists(path) and not changes_entry:
                paths[path] = ""
            elif folder not in self._shared:
                paths[folder] = ""
            elif globs.changes(path) or not re.match("mkdir|open|creat", fault.operation):
                return None
            else:
                paths[path] = "mkdir" if fault.operation.startswith("mkdir") else "touch"
        tops = [p for p in paths if not any(p != other and within(p, other) for other in paths)]
        if len(tops) > globs.FEW and (common := os.path.commonpath(tops)) not in self._shared:
            tops = [common]
        guarded = [*self._guarded(), str(self._run.ledger.files[0].parent), "/proc", "/sys"]
        if any(overlap(top, os.path.realpath(other)) for top in tops for other in guarded):
            return None
        first = [f"`{paths[top]} {shlex.quote(top)}`" for top in tops if paths.get(top)]
        return f"run {' and '.join(first)}, then " * bool(first) + self._allow("write", tops)

    def _launcher(self, child: str | None, fetching: bool = True) -> list[str]:
        actor = self._run.plan.actors.get(child or "")
        text = caution(actor.command) if fetching and actor and actor.command else None
        return [text] if text else []

    def _guarded(self) -> list[str]:
        return [*self._run.binding.protected, *self._run.binding.unreadable]

    def _is_database(self, path: str) -> bool:
        guarded = any(within(path, os.path.realpath(other)) for other in self._guarded())
        if os.path.isfile(path) and not guarded:
            with (
                suppress(OSError),
                open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file,
            ):
                return file.read(len(_SQLITE)) == _SQLITE
        return False

    def _secret_files(self, targets: list[str]) -> list[str]:
        """The run made these files, so even one that is still there may have a changing name."""
        # A secret in a name is masked in the report, so a wildcard stands for it.
        masked = [
            self._run.tracked.finder.mask(target).replace("[secret]", "*") for target in targets
        ]
        inside = [f"{{root}}/{path}" for path in masked if not path.startswith("/")]
        outside = [os.path.split(path) for path in masked if path.startswith("/")]
        paths = [*inside, *(os.path.join(top, globs.lasting_name(name)) for top, name in outside)]
        return globs.covering(paths, {*self._shared, "{root}"})

    def _tolerate(self, cause: Cause) -> str:
        return self._allow("attempt", globs.covering(cause.targets, self._shared))

    def _allow(self, kind: str, values: Iterable[str]) -> str:
        return self._allowances([(kind, value) for value in values])

    def _allowances(self, allowances: list[tuple[str, str]]) -> str:
        if self._flags:
            return "add " + " ".join(self._flag(*allowance) for allowance in allowances)
        return "add" + "".join(self._table(*allowance) for allowance in allowances)

    def _flag(self, kind: str, value: str) -> str:
        if kind == "write" and self._run.loaded.wraps:
            return f"--allow-write {shlex.quote(value)}"
        value = escape(value) if value.startswith("/") else value
        return f"--allow {shlex.quote(f'{kind}={value}')}"

    def _table(self, kind: str, value: str) -> str:
        folder = self._run.loaded.folder
        if within(value, folder) and folder != "/":
            value = "{plan_dir}" + escape(value.removeprefix(folder))
        elif value.startswith("/"):
            value = escape(value)
        # A name that is not UTF-8 cannot be written in TOML, but a wildcard can stand for it.
        text = quote(value.encode(errors="replace").decode())
        return f'\n[[allow]]\n{kind} = {text}\nreason = "..."'


def _is_address(fault: Fault) -> bool:
    """Whether it reached for an address or a socket, and not for a name."""
    if not fault.target or fault.operation in ("listen", "bind", "lookup"):
        return False
    return not hosts.names_in([fault]) and not fault.target.startswith("[secret]")


def _address(fault: Fault) -> str:
    """The resolver differs from one machine to the next, and a socket's name between runs."""
    if fault.target.endswith(":53"):
        return "*:53"
    return globs.lasting(fault.target) if fault.target.startswith("/") else fault.target


def _general(cause: Cause) -> list[str]:
    said = "private report" in cause.code.next_step or any(f.advice for f in cause.faults)
    return [] if said else [cause.code.next_step]
