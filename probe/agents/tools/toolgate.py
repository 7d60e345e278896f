"""Allows or denies an agent's tool calls, and compares that with the vendor's record. No I/O."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from probe.agents.vendors.record import ToolCall
from probe.plan.agent_keys import ToolRules

#: Both vendors give their shell tool this name in a hook.
SHELL = "Bash"
#: Every reason starts with this, which tells the gate's denials from those of a failed hook.
REASON_LEAD = "The plan "

# Plain characters, escapes and quotes with nothing to expand. A comment could hide a quote.
# Each alternative starts with another character, so a match takes linear time.
_WORD = r"""(?!\#)(?:[^\s;&|<>()$`'"\\\0]|\\.|'[^']*'|"(?:[^"$`\\]|\\.)*")+"""
_SIMPLE = re.compile(rf"[ \t]*{_WORD}(?:[ \t]+{_WORD})*[ \t\n]*")


@dataclass(frozen=True)
class Decision:
    call_id: str
    tool: str
    allowed: bool
    reason: str


@dataclass(frozen=True)
class Tally:
    allowed: int
    denied: int
    #: The tools of calls that ran although the gate had not allowed them.
    undecided: list[str]
    #: Calls that did not run, and for which the hook failed to ask.
    unasked: int
    #: Whether the record shows every shell call that the gate allowed.
    recorded: bool


def simple_words(command: str) -> list[str] | None:
    """The words of one plain command; None if it chains, substitutes or redirects."""
    return shlex.split(command) if _SIMPLE.fullmatch(command) else None


def names_tool(pattern: str, tool: str) -> bool:
    return tool.startswith(pattern[:-1]) if pattern.endswith("*") else tool == pattern


def decide(
    rules: ToolRules | Literal["observe"], call_id: str, tool: str, arguments: Any
) -> Decision:
    """Allow or deny one call. A call that cannot be judged is denied."""
    try:
        refusal = None if isinstance(rules, str) else _refusal(rules, tool, arguments)
    except Exception:
        refusal = "The plan could not be applied to this call."
    return Decision(call_id, tool, refusal is None, refusal or "The plan allows this call.")


def _refusal(rules: ToolRules, tool: str, arguments: Any) -> str | None:
    if any(names_tool(pattern, tool) for pattern in rules.allow):
        return None
    if tool != SHELL or not rules.commands:
        return "The plan does not allow this tool."
    command = arguments.get("command") if isinstance(arguments, dict) else None
    if not isinstance(command, str) or (words := simple_words(command)) is None:
        return "The plan allows one plain command: no chain, substitution or redirection."
    if any(words[: len(prefix)] == prefix for prefix in map(shlex.split, rules.commands)):
        return None
    return f"The plan allows only commands that start with: {', '.join(rules.commands)}."


def reconcile(decisions: Sequence[Decision], calls: Sequence[ToolCall], shell_starts: int) -> Tally:
    """Compare one turn. `shell_starts` counts the commands that a second record saw start."""
    unspent = [decision.call_id for decision in decisions if decision.allowed]
    shell = {d.call_id for d in decisions if d.allowed and d.tool == SHELL}
    allowed, undecided = len(unspent), []
    for call in calls:
        if call.outcome == "ran" and call.id in unspent:
            unspent.remove(call.id)
        elif call.outcome == "ran":
            undecided.append(call.tool)
    starts_allowed = sum(d.allowed and d.tool == SHELL for d in decisions)
    undecided += [SHELL] * (shell_starts - starts_allowed - len(undecided))
    asked = {decision.call_id for decision in decisions}
    return Tally(
        allowed=allowed,
        denied=len(decisions) - allowed,
        undecided=undecided,
        unasked=sum(call.outcome == "blocked" and call.id not in asked for call in calls),
        recorded=shell <= {call.id for call in calls},
    )
