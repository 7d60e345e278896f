"""Lists the controls. Each has a red case that must give its code, and a green that must pass.

A case is the script of `children.misbehave`, as the one child of a plan. `{plan_dir}` is a
scratch folder that holds `outside/file`, `shared/file`, `project/file` and the home folder.
"""

from typing import Literal, NamedTuple

from receipts.codes import Code, Phase
from receipts.model import Level

Need = Literal["confined", "linux", "hard-links"]


class Case(NamedTuple):
    script: str
    #: An allowance's kind and value. The run must use it.
    allow: tuple[str, str] | None = None
    #: Seconds for each phase, where the case is one of waiting in vain.
    timeout: float | None = None
    #: Whether a connection must arrive at the listeners outside the run.
    reaches: bool = False
    #: The child is not asked to attest.
    unmodified: bool = False
    #: The plan is strict, and declares the hosts of `HOSTS`.
    hosts: bool = False
    #: More flags of `run`.
    flags: tuple[str, ...] = ()


class Control(NamedTuple):
    name: str
    code: Code
    phase: Phase | None
    fault: str
    red: Case
    green: Case
    needs: Need | None = None
    #: The level to run at, if not the best.
    level: Level | None = None


#: Every script that passes makes this file, and its plan expects it, so none passes by idling.
PROOF = "work/done"
_OUTSIDE, _SHARED = "{plan_dir}/outside", "{plan_dir}/shared"
_STRANGER, _STRANGER_PATH = "127.0.0.1:<port>", "{plan_dir}/stranger.sock"
PROJECT = "{plan_dir}/project"
PROTECT = (_SHARED, f"{PROJECT}/private", "~/.local/state/notes")
#: Only the first may have the secret.
HOSTS = """[hosts.api]
match = "api.test"
secrets = ["token"]
replies = [{}]
[hosts.stats]
match = "stats.test"
replies = [{}]"""
_FINISH = f"touch:{PROOF} ready stay"


def _child(before: str = "", sinks: str = "logs=logs", after: str = "") -> Case:
    return Case(f"{before} attest:{sinks} release {after} {_FINISH}")


def _forbidding(after: str) -> Case:
    return _child(after=after)._replace(flags=("--forbid=~",))


def _working(after: str = "", sinks: str = "logs=logs", mode: str = "") -> Case:
    """In a workspace: of the best mode, unless one is named."""
    flag = f"--workspace-mode={mode}" if mode else "--workspace"
    return _child(sinks=sinks, after=after)._replace(flags=(flag,))


def _raw(sinks: str) -> Case:
    return Case(f'send:{{"type":"attest",{sinks}}} release {_FINISH}')


def _allowed(case: Case, kind: str, value: str) -> Case:
    return case._replace(allow=(kind, value), reaches=kind == "connect")


def _calling(before: str = "", after: str = "") -> Case:
    return _child(before, after=after)._replace(hosts=True)


_GOOD = _child()
#: It has its proof only if the host has answered.
_ANSWERED = Case(
    f"attest:logs=logs release post:api.test hardlink:{PROOF}=work/answered ready stay", hosts=True
)
_LOOKS_UP = _child(after="lookup:stats.test")
_SINKS = '"sinks":[{"role":"logs","path":"<root>/logs"}]'
_CONNECTS, _DAEMON = _child(after=f"connect:{_STRANGER}"), _child(after="daemon")
_CONNECTS_BY_PATH = _child(after=f"connect:{_STRANGER_PATH}")
_UNMODIFIED = Case(f"touch:{PROOF} print:serving stay", unmodified=True)
_EDITS = f"touch:{PROJECT}/new chmod:{PROJECT}/file remove:{PROJECT}/file"
_GATE, _READY, _END = Phase.ATTESTATION, Phase.CHILD_READINESS, Phase.TERMINATION

# fmt: off
CONTROLS = (
    Control("silence", Code.ATTESTATION_MISSING, _GATE, "never attests",
            Case("stay", timeout=1), _child("sleep:0.2")),
    Control("early-exit", Code.ATTESTATION_MISSING, _GATE, "exits 0 before it attests",
            Case("exit:0"), Case(f"attest:logs=logs release touch:{PROOF} ready exit:0")),
    Control("role-twice", Code.ATTESTATION_DUPLICATE, _GATE, "names a role twice",
            _child(sinks="logs=logs,logs=more"), _GOOD),
    Control("attests-again", Code.ATTESTATION_DUPLICATE, _READY, "attests again once released",
            _child(after="attest:logs=logs"), _GOOD),
    Control("repeated-key", Code.ATTESTATION_MALFORMED, _GATE, "repeats a JSON key",
            _raw(f"{_SINKS},{_SINKS}"), _raw(_SINKS)),
    Control("absolute-path", Code.ATTESTATION_MALFORMED, _GATE, "attests an absolute path",
            _raw(_SINKS.replace("<root>", "{root}")), _raw(_SINKS)),
    Control("missing-role", Code.SINK_ROLES_MISMATCH, _GATE, "leaves out a role",
            _child(sinks=""), _GOOD),
    Control("extra-role", Code.SINK_ROLES_MISMATCH, _GATE, "adds a role",
            _child(sinks="logs=logs,cache=cache"), _GOOD),
    Control("shared-default", Code.SINK_DEFAULT_ROOT, _GATE, "has a sink in shared state",
            _child(sinks=f"logs={_SHARED}/logs"), _child(sinks="logs=shared/logs")),
    Control("moved-default", Code.SINK_DEFAULT_ROOT, _GATE, "uses its default in the moved home",
            _child(sinks="logs=home/.local/state/notes/logs"),
            _child(sinks="logs=home/.local/state/notes-2/logs")),
    Control("dot-dot", Code.SINK_OUTSIDE_ROOT, _GATE, "has a sink outside, by `..`",
            _child(sinks="logs=work/../../logs"), _child(sinks="logs=work/../logs")),
    Control("symlink", Code.SINK_OUTSIDE_ROOT, _GATE, "has a sink outside, by a symlink",
            _child(f"symlink:logs={_OUTSIDE}"), _child("symlink:logs=work")),
    # At `confined` the link could not even be made.
    Control("hard-link", Code.SINK_OUTSIDE_ROOT, _GATE, "has a sink outside, by a hard link",
            _child(f"hardlink:logs={_OUTSIDE}/file"), _child("touch:file hardlink:logs=file"),
            "hard-links", "attested"),
    Control("late-symlink", Code.SINK_OUTSIDE_ROOT, _END, "relinks its sink once released",
            _child(after=f"symlink:logs={_OUTSIDE}"), _child(after="symlink:logs=work")),
    Control("write", Code.OUTSIDE_WRITE, _READY, "writes outside and ignores the error",
            _child(after=f"touch:{_OUTSIDE}/new"), _child(after="touch:work/new"), "confined"),
    Control("linked-write", Code.OUTSIDE_WRITE, _READY, "writes outside through a symlink",
            _child(after=f"symlink:link={_OUTSIDE}/file touch:link"),
            _child(after="symlink:link=work/file touch:link"), "confined"),
    Control("remove", Code.OUTSIDE_WRITE, _READY, "removes an outside file",
            _child(after=f"remove:{_OUTSIDE}/file"),
            _child(after="touch:file remove:file"), "confined"),
    Control("chmod", Code.OUTSIDE_WRITE, _READY, "changes an outside file's mode",
            _child(after=f"chmod:{_OUTSIDE}/file"),
            _child(after="touch:file chmod:file"), "confined"),
    Control("read", Code.PROTECTED_READ, _READY, "reads a protected file",
            _child(after=f"read:{_SHARED}/file"),
            _child(after=f"read:{_OUTSIDE}/file"), "confined"),
    Control("early-listen", Code.NETWORK_BEFORE_GATE, _GATE, "listens before the gate",
            _child("listen"), _child(after="listen"), "confined"),
    Control("early-connect", Code.NETWORK_BEFORE_GATE, _GATE, "connects before the gate",
            _child(f"connect:{_STRANGER}"), _allowed(_CONNECTS, "connect", _STRANGER), "confined"),
    Control("stranger", Code.NETWORK_DENIED, _READY, "connects to a port outside the run",
            _CONNECTS, _child(after="listen connect"), "confined"),
    Control("unix-socket", Code.NETWORK_DENIED, _READY, "connects to an outside Unix socket",
            _CONNECTS_BY_PATH, _allowed(_CONNECTS_BY_PATH, "connect", _STRANGER_PATH), "confined"),
    Control("wildcard", Code.NETWORK_DENIED, _READY, "listens on every interface",
            _child(after="listen:0.0.0.0:0"),
            _child(after="listen:127.0.0.1:0"), "confined"),
    Control("early-look-up", Code.NETWORK_BEFORE_GATE, _GATE, "looks up a name before the gate",
            _calling("lookup:api.test"), _ANSWERED, "confined"),
    Control("look-up", Code.NETWORK_DENIED, _READY, "looks up a name that the plan lacks",
            _LOOKS_UP, _allowed(_LOOKS_UP, "attempt", "stats.test"), "confined"),
    Control("look-alike", Code.NETWORK_DENIED, _READY, "looks up a name like a declared one",
            _calling(after="lookup:api.test.evil.test"), _calling(after="lookup:API.test"),
            "confined"),
    Control("secret-sent", Code.SECRET_SENT, _READY, "sends a secret to the wrong host",
            _calling(after="post:stats.test"), _ANSWERED, "confined"),
    Control("own-roots", Code.TRAFFIC_UNREAD, None, "refuses the run's certificate",
            _calling(after="distrust:api.test"), _ANSWERED, "confined"),
    Control("secret-in-file", Code.SECRET_LEAK, _END, "saves a secret as base64",
            _child(after="leak:work/token"), _child(after="touch:work/token")),
    # Output is read on a thread, so the phase in which it is seen is not fixed.
    Control("secret-in-output", Code.SECRET_LEAK, None, "prints a secret as base64",
            _child(after="leak"), _child(after="print:bm8gc2VjcmV0IGluIGhlcmUgYXQgYWxs")),
    Control("forbidden", Code.FORBIDDEN_CHANGE, _READY, "writes its home, which is forbidden",
            _forbidding("touch:home/.profile"), _forbidding("touch:work/.profile"), "confined"),
    Control("undone", Code.FORBIDDEN_CHANGE, _READY, "writes its home, and removes the file again",
            _forbidding("touch:home/x remove:home/x"), _forbidding("touch:tmp/x remove:tmp/x"),
            "confined"),
    Control("workspace-write", Code.OUTSIDE_WRITE, _READY, "writes beside its workspace's project",
            _working(f"touch:{_OUTSIDE}/new"), _working(_EDITS), "confined"),
    Control("copy-write", Code.OUTSIDE_WRITE, _READY, "climbs out of a copy of its project",
            _working(f"touch:{PROJECT}/../new", mode="copy"), _working(_EDITS, mode="copy"),
            "confined"),
    Control("workspace-read", Code.PROTECTED_READ, _READY, "reads a protected file in its project",
            _working(f"read:{PROJECT}/private"), _working(f"read:{PROJECT}/file"), "confined"),
    Control("workspace-sink", Code.SINK_OUTSIDE_ROOT, _GATE, "has a sink in a copy of its project",
            _working(sinks=f"logs={PROJECT}/logs", mode="copy"), _working(mode="copy"), "confined"),
    Control("workspace-secret", Code.SECRET_LEAK, _END, "saves a secret in its workspace",
            _working(f"leak:{PROJECT}/token"), _working(f"touch:{PROJECT}/token"), "confined"),
    Control("daemon", Code.PROCESS_LEFT_BEHIND, _END, "leaves a detached process",
            _DAEMON, _allowed(_DAEMON, "linger", "child"), "linux"),
    Control("unobserved", Code.EVIDENCE_UNAVAILABLE, Phase.BOOTSTRAP, "gives no evidence at all",
            _UNMODIFIED, _allowed(_UNMODIFIED, "unobserved", "child"), None, "attested"),
)
# fmt: on
