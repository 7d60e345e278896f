"""Allows or denies an agent's tool calls, and compares that with the vendor's record. No I/O."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from probe.agents.tools.paths import FileUse, covers
from probe.agents.vendors.record import ToolCall
from probe.plan.agent_keys import ToolRules
from receipts.escaping import plain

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
    #: The rules leave it to the operator. It is not `allowed` until they have said so.
    asks: bool = False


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


def standing(rules: ToolRules, tool: str) -> Literal["allow", "ask"] | None:
    """Which list decides a tool: the one with the closer pattern, and `ask` in a tie."""

    def closeness(patterns: list[str]) -> int:
        fitting = (pattern for pattern in patterns if names_tool(pattern, tool))
        return max((len(p) + 2 * (not p.endswith("*")) for p in fitting), default=0)

    allow, ask = closeness(rules.allow), closeness(rules.ask)
    return "allow" if allow > ask else "ask" if ask else None


def decide(
    rules: Sequence[ToolRules],
    call_id: str,
    tool: str,
    arguments: Any,
    files: FileUse | None = None,
) -> Decision:
    """Judge one call by each of `rules`, whose path patterns are absolute.

    `files` has the resolved paths of a file tool. A call that cannot be judged is denied.
    """
    asks = False
    try:
        for one in rules:
            refusal = _refusal(one, tool, arguments)
            if refusal and standing(one, tool) == "ask":
                asks, refusal = True, None
            if refusal := refusal or (files and _path_refusal(one, files)):
                return Decision(call_id, tool, False, refusal)
    except Exception:
        return Decision(call_id, tool, False, "The plan could not be applied to this call.")
    if asks:
        return Decision(call_id, tool, False, "The plan leaves this call to the operator.", True)
    return Decision(call_id, tool, True, "The plan allows this call.")


def _refusal(rules: ToolRules, tool: str, arguments: Any) -> str | None:
    if standing(rules, tool) == "allow":
        return None
    if tool != SHELL or not rules.commands:
        return "The plan does not allow this tool."
    command = arguments.get("command") if isinstance(arguments, dict) else None
    if not isinstance(command, str) or (words := simple_words(command)) is None:
        return "The plan allows one plain command: no chain, substitution or redirection."
    if any(words[: len(prefix)] == prefix for prefix in map(shlex.split, rules.commands)):
        return None
    return f"The plan allows only commands that start with: {', '.join(rules.commands)}."


def _path_refusal(rules: ToolRules, files: FileUse) -> str | None:
    if (patterns := rules.read if files.access == "read" else rules.write) is None:
        return None
    if files.paths is None:
        return f"The plan limits what a tool may {files.access}, and this call's paths are unclear."
    for path in files.paths:
        if not covers(patterns, path):
            rest = f"only {', '.join(patterns)}" if patterns else "nothing"
            return plain(f"The plan does not let a tool {files.access} {path}; it allows {rest}.")
    return None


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
