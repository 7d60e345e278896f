"""Defines the plan keys for agents, providers and relays. Their features check them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from receipts.agents import AuditRow, Vendor
from receipts.fields import Count, Name

Text = Annotated[str, Meta(min_length=1)]


class Table(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Action(Table, kw_only=True):
    """One move of the scripted model: exactly one of `say`, `shell` and `tool`."""

    say: Annotated[Text | None, Meta(description="Text that ends the turn.")] = None
    shell: Annotated[Text | None, Meta(description="A command for the agent's shell tool.")] = None
    tool: Annotated[Text | None, Meta(description="A tool to call, such as `mcp__notes__add`.")] = (
        None
    )
    input: Annotated[dict[str, Any], Meta(description="The arguments of `tool`.")] = {}


class Reply(Table, kw_only=True):
    """What the scripted model does in one turn."""

    when: Annotated[
        str, Meta(description="Text that the prompt must hold. The first unused match answers.")
    ] = ""
    do: Annotated[list[Action], Meta(min_length=1, description="The moves, in order.")]


class Budget(Table, kw_only=True):
    """The most that a run may spend with one provider."""

    requests: Annotated[
        Annotated[int, Meta(ge=1, le=10**15)] | None,
        Meta(description="The most requests that are forwarded, failed ones included."),
    ] = None
    tokens: Annotated[
        Annotated[int, Meta(ge=1, le=10**15)] | None,
        Meta(description="The most tokens, in and out and cached, by the answers' usage fields."),
    ] = None


class Provider(Table, kw_only=True):
    """An upstream whose key stays with the runner: either `upstream` and `secret`, or `script`."""

    upstream: Annotated[
        Text | None,
        Meta(description="The one URL that gets the key. Off loopback it needs --allow-remote."),
    ] = None
    secret: Annotated[Name | None, Meta(description="The secret that holds the real key.")] = None
    script: Annotated[
        list[Reply] | None,
        Meta(description="Replies of the bundled scripted provider."),
    ] = None
    budget: Annotated[
        Budget | None, Meta(description="Past it nothing is forwarded, and the run fails.")
    ] = None


class ToolRules(Table, kw_only=True):
    """What an agent may call. Everything else is denied."""

    allow: Annotated[
        list[Text],
        Meta(description="Tools allowed with any arguments. A final `*` matches any ending."),
    ] = []
    commands: Annotated[
        list[Text], Meta(description="Allowed shell command prefixes, as whole words.")
    ] = []
    ask: Annotated[
        list[Text], Meta(description="Tools whose calls the operator decides. Silence denies.")
    ] = []
    read: Annotated[
        list[Text] | None, Meta(description="The only paths that the file tools may read.")
    ] = None
    write: Annotated[
        list[Text] | None, Meta(description="The only paths that the file tools may change.")
    ] = None


class Calls(Table, kw_only=True):
    """How many tool calls a turn must make."""

    allowed: Annotated[Count | None, Meta(description="Calls that the gate allowed.")] = None
    denied: Annotated[Count | None, Meta(description="Calls that the gate denied.")] = None


class RelayPhase(Table, kw_only=True):
    """One artifact, which is produced and reviewed until an approval is acknowledged."""

    name: Annotated[Name, Meta(description="The phase's name in the receipt.")]
    artifact: Annotated[Text, Meta(description="The file to produce, relative to the workspace.")]
    produce: Annotated[Text, Meta(description="The producer's prompt.")]
    review: Annotated[Text, Meta(description="The reviewer's prompt.")]


class Relay(Table, kw_only=True):
    """A producer and a reviewer work through phases; the operator acknowledges each review."""

    producer: Annotated[Name, Meta(description="The agent that writes the artifacts.")]
    reviewer: Annotated[Name, Meta(description="Another agent, which judges them.")]
    phases: Annotated[
        list[RelayPhase], Meta(min_length=1, max_length=16, description="The phases, in order.")
    ]
    max_rounds: Annotated[
        int, Meta(ge=1, le=10, description="The most reviews that one phase may take.")
    ] = 3


class AgentPlanKeys(Table, kw_only=True):
    providers: Annotated[
        dict[Name, Provider],
        Meta(description="Upstreams that children reach as {proxy.NAME} with {placeholder.NAME}."),
    ] = {}


class AgentChildKeys(Table, kw_only=True):
    agent: Annotated[
        Vendor | None, Meta(description="Run this agent program, once for each turn.")
    ] = None
    program: Annotated[
        Text | None, Meta(description="The agent's executable, if it is not the one on PATH.")
    ] = None
    provider: Annotated[Name | None, Meta(description="The provider that the agent uses.")] = None
    model: Annotated[Text | None, Meta(description="The model that the agent asks for.")] = None
    login: Annotated[
        Text | None, Meta(description="How the agent signs in. Only `api-key` is supported.")
    ] = None
    agent_version: Annotated[
        Name | None, Meta(description="The agent's pinned version; the tested one by default.")
    ] = None
    tools: Annotated[
        ToolRules | Literal["observe"] | None,
        Meta(description="What the agent may call, or `observe` to allow and count every call."),
    ] = None
    ask_timeout: Annotated[
        Annotated[float, Meta(gt=0, le=3600)] | None,
        Meta(description="Seconds that a call waits for the operator; 120 by default."),
    ] = None
    attach: Annotated[list[Name], Meta(description="The MCP children that the agent gets.")] = []
    plugins: Annotated[
        list[Text], Meta(description="Plugin folders that are copied in and digested.")
    ] = []
    context: Annotated[
        list[Text], Meta(description="Instruction files that are copied in and digested.")
    ] = []
    require: Annotated[
        list[AuditRow], Meta(description="Audit rows for which `unknown` blocks the run.")
    ] = []


class AgentStepKeys(Table, kw_only=True):
    turn: Annotated[Name | None, Meta(description="The agent that gets `prompt`.")] = None
    prompt: Annotated[Text | None, Meta(description="What a turn asks.")] = None
    calls: Annotated[Calls | None, Meta(description="The tool calls that a turn must make.")] = None
    relay: Annotated[Relay | None, Meta(description="A reviewed relay between two agents.")] = None


def uses_agents(plan: Any) -> bool:
    """Whether `plan` sets any key for agents, even one that its rules will refuse."""
    return any(_sets(child, AgentChildKeys) for child in plan.children.values()) or any(
        _sets(step, AgentStepKeys) for step in plan.steps
    )


def placeholders(plan: AgentPlanKeys) -> set[str]:
    """The names that providers add to a plan's `{...}` placeholders."""
    return {f"{kind}.{name}" for name in plan.providers for kind in ("proxy", "placeholder")}


def _sets(table: Struct, keys: type[Struct]) -> bool:
    return any(getattr(table, key) for key in keys.__struct_fields__)
