"""For the private report: the variable or allowance that would settle a fault."""

import os
import re
from contextlib import suppress

import orjson

from probe.containment import overlap, within
from probe.engine.faults import Fault
from probe.engine.run import Run
from probe.plan.placeholders import escape
from probe.starter.launchers import caution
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


def fixes(run: Run, fault: Fault) -> list[str]:
    if fault.code == Code.OUTSIDE_WRITE and fault.target:
        return _write(run, fault)
    if fault.code == Code.NETWORK_DENIED and fault.target:
        if fault.operation in ("listen", "bind"):
            return ["make it bind 127.0.0.1", _allow(run, "listen", str(fault.child))]
        allowances = [_allow(run, "connect", fault.target), _tolerate(run, fault.target)]
        return [*_launcher(run, fault), *allowances]
    if fault.code == Code.PROCESS_LEFT_BEHIND:
        own = "run it in the foreground; in a shell line, put `exec` before it"
        return [own, _allow(run, "linger", str(fault.child))]
    if (
        fault.code == Code.SECRET_LEAK
        and (fault.child or fault.place == "file")
        and (place := fault.child or fault.target)
    ):
        return [_allow(run, "secret_in", place if fault.child else f"{{root}}/{place}")]
    if fault.code == Code.EVIDENCE_UNAVAILABLE and fault.operation:
        return ["the program hides its memory from its own user; run the probe as root"]
    general = [] if "private report" in fault.code.next_step else [fault.code.next_step]
    return [*_launcher(run, fault), *general]


def _launcher(run: Run, fault: Fault) -> list[str]:
    table = run.plan.actors.get(fault.child or "")
    failed = fault.code in (Code.CHILD_FAILED, Code.CHILD_NOT_READY, Code.NETWORK_DENIED)
    text = caution(table.command) if failed and table and table.command else None
    return [text] if text else []


def _is_database(run: Run, path: str) -> bool:
    guarded = (*run.binding.protected, *run.unreadable)
    if not os.path.isfile(path) or any(within(path, os.path.realpath(p)) for p in guarded):
        return False
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return file.read(len(_SQLITE)) == _SQLITE
    return False


def _write(run: Run, fault: Fault) -> list[str]:
    path, found = fault.target, []
    for pattern, variable, value in _KNOWN:
        if re.fullmatch(pattern, path):
            found.append(_set(run, variable, value))
    tables = run.plan.actors
    for variable, value in tables[fault.child].env.items() if fault.child in tables else ():
        real = value.replace("{plan_dir}", run.loaded.folder)
        if real.startswith("/") and real != "/" and within(path, os.path.realpath(real)):
            found.append(_set(run, variable, f"{{root}}/work/{os.path.basename(real)}"))
    if fault.program == "java" and fault.place in ("temporary", "home"):
        found.append(_set(run, "JAVA_TOOL_OPTIONS", _JAVA))
    if re.fullmatch(_DATABASE, path) or _is_database(run, path):
        found.append("SQLite opens a database for writing even to read it; use a file: URI with "
                     "mode=ro, or copy it in as a fixture")  # fmt: skip
    if fault.operation.startswith("link"):
        found.append(
            "a hard link would let it change the outside file; make it copy, as with "
            "`git clone --no-hardlinks` or UV_LINK_MODE=copy"
        )
    if fault.place == "home" and not found:
        found.append("it ignored HOME; look for a setting that moves this path under {root}")
    folder = path if os.path.isfile(path) and "open" in fault.operation else os.path.dirname(path)
    guarded = [*run.binding.protected, *run.unreadable, str(run.ledger.files[0].parent)]
    if not any(overlap(folder, os.path.realpath(other)) for other in guarded):
        found.append(_allow(run, "write", folder))
    return [*found, _tolerate(run, path)]


def _set(run: Run, variable: str, value: str) -> str:
    if run.loaded.wraps:
        return f"add --env '{variable}={value}'"
    return f'set env = {{ {variable} = "{value}" }}'


def _tolerate(run: Run, target: str) -> str:
    return f"if it works without that, {_allow(run, 'attempt', target)}"


def _allow(run: Run, kind: str, value: str) -> str:
    if run.loaded.wraps and kind == "write":
        import shlex

        return f"add --allow-write {shlex.quote(value)}"
    value = escape(value) if value.startswith("/") else value
    if within(value, run.loaded.folder) and run.loaded.folder != "/":
        value = "{plan_dir}" + value.removeprefix(run.loaded.folder)
    quoted = orjson.dumps(value.encode(errors="replace").decode()).decode()
    where = (
        "write a plan with `genesis-probe init -- COMMAND` and add" if run.loaded.wraps else "add"
    )
    return f'{where}\n  [[allow]]\n  {kind} = {quoted}\n  reason = "..."'
