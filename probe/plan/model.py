"""Defines the keys of a plan. The JSON Schema and the reference are generated from them."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Meta, field

from probe.plan.agent_keys import (
    AgentChildKeys,
    AgentPlanKeys,
    AgentStepKeys,
    Table,
    Text,
    ToolRules,
)
from probe.plan.host_keys import Host
from receipts.fields import Name, Reason
from receipts.model import AllowanceKind, WorkspaceMode

MAX_CHILDREN = 64
#: Each kind of step, with the keys that go with it, besides those that every step may have.
STEP_KEYS = {
    "command": {"command", "env", "cwd", "expect", "expect_exit"},
    "mcp": {"mcp", "tools", "call", "arguments", "expect", "expect_error", "expect_refusal"},
    "http": {"http", "method", "headers", "body", "bearer", "expect", "expect_status"},
    "turn": {"turn", "expect", "tools"},
    "relay": {"relay", "expect"},
}


def _doc(text: str) -> Meta:
    return Meta(description=text)


Command = Annotated[list[str], Meta(min_length=1)]
Env = Annotated[dict[str, str], _doc("Variables added to the constructed environment.")]
Cwd = Annotated[Text | None, _doc("The folder to start in; {root}/work by default.")]
Files = Annotated[
    list[Text], _doc("Paths or globs, relative to the root, that must exist at the end.")
]


class Secret(Table, kw_only=True):
    """A tracked value, generated once the gate is open unless it is supplied."""

    from_env: Annotated[Text | None, _doc("Take the value from this variable.")] = None
    shape: Annotated[
        Text | None,
        _doc("Make it up like this: `*` is a letter or digit, `%` a hex digit, `#` a digit."),
    ] = None


class Ready(Table, kw_only=True):
    """When a child that does not attest is ready. Every condition given must hold."""

    listen: Annotated[bool, _doc("It holds a TCP listener, on its assigned port if any.")] = False
    log: Annotated[Text | None, _doc("A regular expression that its output matches.")] = None
    http: Annotated[Text | None, _doc("A URL of its own that answers below 400.")] = None
    file: Annotated[Text | None, _doc("A path, relative to the root, that exists.")] = None
    exit: Annotated[bool, _doc("It has exited with status 0.")] = False


class Child(AgentChildKeys, kw_only=True):
    """A program that runs beside the steps."""

    command: Annotated[Command | None, _doc("The program and its arguments; no shell.")] = None
    env: Env = {}
    cwd: Cwd = None
    sinks: Annotated[list[Name] | None, _doc("It attests, with exactly these roles.")] = None
    secrets: Annotated[list[Name], _doc("Secrets handed over in its release message.")] = []
    mcp: Annotated[Text | None, _doc("`stdio`, or the URL at which it serves MCP.")] = None
    bearer: Annotated[
        Name | None, _doc("The secret that its MCP URL needs; `bearer` if it is given that one.")
    ] = None
    needs: Annotated[list[Name], _doc("Children that must be ready first.")] = []
    ready: Annotated[Ready | None, _doc("Its readiness conditions.")] = None
    expect_files: Files = []
    when: Annotated[dict[Name, str], _doc("Run it only if these `vars` have these values.")] = {}


class Step(AgentStepKeys, kw_only=True):
    """One action, taken once every child is ready."""

    name: Annotated[Name | None, _doc("Its name in the receipt; `step-N` by default.")] = None
    command: Annotated[Command | None, _doc("Run this program to its end.")] = None
    env: Env = {}
    cwd: Cwd = None
    mcp: Annotated[Name | None, _doc("Talk MCP to this child.")] = None
    tools: Annotated[
        list[Name] | ToolRules | None,
        _doc("With `mcp`, exactly the tools that it must list. With `turn`, narrower rules."),
    ] = None
    call: Annotated[Text | None, _doc("The tool to call.")] = None
    arguments: Annotated[dict[str, Any], _doc("The call's arguments.")] = {}
    http: Annotated[Text | None, _doc("Request this URL, which a child must hold.")] = None
    method: Annotated[Text | None, _doc("GET by default, or POST with a body.")] = None
    headers: Annotated[dict[str, str], _doc("Headers of the request.")] = {}
    body: Annotated[str | dict[str, Any] | None, _doc("Text, or a table sent as JSON.")] = None
    bearer: Annotated[Name | None, _doc("A secret to send as the request's bearer.")] = None
    expect: Annotated[
        Text | dict[str, Any] | None,
        _doc("Text that the result must contain, or a table that its JSON must contain."),
    ] = None
    expect_error: Annotated[
        bool | Text, _doc("The call must fail; if this is text, with a message containing it.")
    ] = False
    expect_refusal: Annotated[
        bool, _doc("Without the bearer, and with a wrong one, the server must answer 401 or 403.")
    ] = False
    expect_status: Annotated[int | None, _doc("The HTTP status; any 2xx by default.")] = None
    expect_exit: Annotated[int, _doc("The command's exit status.")] = 0
    expect_files: Files = []
    expect_hosts: Annotated[
        list[Name], _doc("Keys of `hosts` that must each get a request during the step.")
    ] = []
    timeout: Annotated[
        Annotated[float, Meta(gt=0, le=7200)] | None, _doc("Seconds that the step may take.")
    ] = None

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in STEP_KEYS if getattr(self, kind)]


class Fixture(Table, kw_only=True):
    """A file or folder put into the root before anything starts."""

    source: Annotated[Text | None, _doc("What to copy, relative to the plan.")] = field(
        name="from", default=None
    )
    text: Annotated[str | None, _doc("The file's content, instead of `from`.")] = None
    to: Annotated[Text, _doc("Where it goes, relative to the root.")]


class Allow(Table, kw_only=True):
    """One exception, with the reason that the receipt will show."""

    write: Annotated[Text | None, _doc("An existing outside path that may be written.")] = None
    attempt: Annotated[
        Text | None, _doc("A path, a glob or a host that stays denied, but gives no finding.")
    ] = None
    connect: Annotated[
        Text | None, _doc("An address, a host name or a socket path that may be reached, unread.")
    ] = None
    listen: Annotated[Text | None, _doc("A child or HOST:PORT that may listen off loopback.")] = (
        None
    )
    linger: Annotated[
        Name | None,
        _doc("A child or step that may leave processes or IPC objects, or outlive its input."),
    ] = None
    secret_in: Annotated[
        Text | None, _doc("A child, a step, or a path in the root, that may show a secret.")
    ] = None
    unobserved: Annotated[
        Name | None, _doc("A child or step that may run without evidence at `attested`.")
    ] = None
    secret_argument: Annotated[
        Name | None, _doc("A child or step that may put a secret into a command line.")
    ] = None
    signal: Annotated[
        Name | None, _doc("A child or step whose signals to strangers are denied with no warning.")
    ] = None
    change: Annotated[Text | None, _doc("A path or glob that may change despite `forbid`.")] = None
    reason: Annotated[Reason, _doc("Why. It is public, so it holds no absolute path.")]

    @property
    def kinds(self) -> list[AllowanceKind]:
        return [kind for kind in get_args(AllowanceKind) if getattr(self, kind)]

    @property
    def kind(self) -> AllowanceKind:
        return self.kinds[0]

    @property
    def value(self) -> str:
        return str(getattr(self, self.kind))


class Workspace(Table, kw_only=True):
    """A disposable stand-in for the project and the user's toolchains."""

    project: Annotated[
        Text | None, _doc("Its folder; by default the enclosing checkout, or the working folder.")
    ] = None
    mode: Annotated[WorkspaceMode | None, _doc("Demand this mode; by default, the best.")] = None
    share: Annotated[list[Text], _doc("More folders, or files of the home, to bring along.")] = []


class Plan(AgentPlanKeys, kw_only=True):
    """What to run, and what it may touch."""

    version: Annotated[Literal[1], _doc("The version of this format.")]
    name: Annotated[Name, _doc("The plan's name in the receipt.")]
    strict: Annotated[bool, _doc("Make each warning a finding.")] = False
    protect: Annotated[
        list[Text], _doc("Shared state: no sink may resolve there, and no child may read it.")
    ] = []
    forbid: Annotated[
        list[Text], _doc("Disposable paths, such as `~` or `./src`, that no child may change.")
    ] = []
    keep: Annotated[
        list[Text],
        _doc(
            "Files, folders or globs, in the root or the project, that the receipt binds by digest."
        ),
    ] = []
    workspace: Annotated[Workspace | None, _doc("Work on a stand-in for the project.")] = None
    vars: Annotated[dict[Name, str], _doc("Values for {var.NAME}; --var replaces them.")] = {}
    secrets: Annotated[dict[Name, Secret], _doc("Secrets, for {secret.NAME} and releases.")] = {}
    fixtures: Annotated[list[Fixture], _doc("What the root starts with.")] = []
    children: Annotated[dict[Name, Child], _doc("The stack, by name.")] = {}
    hosts: Annotated[dict[Name, Host], _doc("The hosts that the stack may call.")] = {}
    sinkhole: Annotated[bool, _doc("Answer every name from within the run.")] = False
    steps: Annotated[list[Step], _doc("What to do with it, in order.")] = []
    allow: Annotated[list[Allow], _doc("The exceptions.")] = []

    @property
    def agents(self) -> list[str]:
        """The names of the children that are agents."""
        return [name for name, child in self.children.items() if child.agent]

    @property
    def actors(self) -> dict[str, Child | Step]:
        """The children and the steps, which share one set of names."""
        return {**self.children, **{str(step.name): step for step in self.steps}}


class Loaded(NamedTuple):
    """A valid plan in which every step has a name and every `needs` is complete."""

    plan: Plan
    sha256: str
    #: What {plan_dir} stands for.
    folder: str
    file: Path | None = None
    #: True for `run -- COMMAND`: its one step gets the caller's folder, stdin and output.
    wraps: bool = False
    #: The names of the `vars` that the operator replaced.
    given_vars: tuple[str, ...] = ()
    #: Whether --allow-remote was given; None when the plan is only being checked.
    allow_remote: bool | None = None
    #: Flags have given the plan file a workspace, or shared more with its own.
    given_workspace: bool = False
