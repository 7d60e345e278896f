"""Checks a plan's `tools` tables. No I/O."""

import re
import shlex

from probe.agents.tools.toolgate import SHELL, names_tool, simple_words, standing
from probe.agents.vendors.adapter import Adapter
from probe.plan.agent_keys import ToolRules
from probe.plan.model import Plan
from probe.plan.placeholders import names_in
from probe.plan.refusal import check_text, refuse


def check(plan: Plan, where: str, adapter: Adapter, tools: ToolRules, own: object = None) -> None:
    """For a turn's table, `own` is the `tools` of its agent."""
    for key, patterns in (("allow", tools.allow), ("ask", tools.ask)):
        for pattern in patterns:
            if not re.fullmatch(r"[\w.-]*\*?", pattern):
                refuse(
                    where, f"`tools.{key}` takes tool names, not {pattern!r}; see `tools.commands`"
                )
    if both := sorted({*tools.allow} & {*tools.ask}):
        refuse(where, f"`tools.allow` and `tools.ask` both have {both[0]}; keep it in one")
    if tools.commands and standing(tools, SHELL) == "allow":
        pattern = next(pattern for pattern in tools.allow if names_tool(pattern, SHELL))
        refuse(where, f"`tools.allow` has {pattern}, which would void `tools.commands`")
    for prefix in tools.commands:
        if not simple_words(prefix) or prefix.endswith("*") or any(names_in(prefix)):
            refuse(
                where, f"`tools.commands` takes a command's first words as they are, not {prefix!r}"
            )
    _check_paths(plan, where, adapter, tools)
    if isinstance(own, ToolRules):
        _check_narrower(where, adapter, tools, own)


def _check_paths(plan: Plan, where: str, adapter: Adapter, tools: ToolRules) -> None:
    known = {"root", "plan_dir", *(f"var.{name}" for name in plan.vars)}
    for access, patterns in (("read", tools.read), ("write", tools.write)):
        names = [tool for tool, does in adapter.FILE_TOOLS.items() if does == access]
        if patterns and not any(standing(tools, tool) for tool in names):
            fix = f"add a tool such as {names[0]} to `allow` or `ask` in the same table"
            refuse(where, f"`tools.{access}` only limits file tools, and allows none; {fix}")
        check_text(where, f"tools.{access}", patterns, known)
        for pattern in patterns or ():
            if pattern.startswith(("~", "!")) or not pattern.isprintable():
                refuse(
                    where,
                    f"`tools.{access}` takes paths like src, docs/**/*.md or {{root}}/home, "
                    f"not {pattern!r}",
                )


def _check_narrower(where: str, adapter: Adapter, tools: ToolRules, own: ToolRules) -> None:
    """Refuse what could never pass the agent's rules, since its author expects it to."""
    usable = [*map(adapter.spell, own.allow + own.ask), *[SHELL] * bool(own.commands)]
    for pattern in map(adapter.spell, tools.allow + tools.ask):
        if not any(names_tool(pattern, other) or names_tool(other, pattern) for other in usable):
            refuse(where, f"a turn can only narrow `tools`, and its agent does not have {pattern}")
    prefixes = [shlex.split(prefix) for prefix in own.commands]
    for command in () if standing(own, SHELL) else tools.commands:
        if not any(shlex.split(command)[: len(words)] == words for words in prefixes):
            refuse(where, f"a turn can only narrow `tools`, and its agent may not run {command!r}")
