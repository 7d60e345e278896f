"""Names every feature, and picks those that a plan uses."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module

from probe.plan.agent_keys import uses_agents
from probe.plan.model import Loaded, Plan
from probe.runtime.feature import Feature
from receipts.errors import InputError


def _has_step(kind: str) -> Callable[[Plan], object]:
    return lambda plan: any(step.kinds == [kind] for step in plan.steps)


def _has_launcher(plan: Plan) -> bool:
    lines = (" ".join(child.command or ()) for child in plan.children.values())
    return any(re.search(r"\b(npx|npm|uvx?|pipx)\b", line) for line in lines)


#: When a plan uses a feature, its module, and its class. A feature may use those above it.
#: Each is imported only when it is used, which keeps the start of a plain run short.
_FEATURES: tuple[tuple[Callable[[Plan], object], str, str], ...] = (
    (lambda plan: any(c.mcp for c in plan.children.values()), "clients.sessions", "Sessions"),
    (lambda plan: any(c.mcp for c in plan.children.values()), "steps.surfaces", "Surfaces"),
    (_has_launcher, "fetch.use", "Fetched"),
    (_has_step("command"), "steps.command", "CommandSteps"),
    (_has_step("mcp"), "steps.mcp", "McpSteps"),
    (_has_step("http"), "steps.http", "HttpSteps"),
    (lambda plan: plan.providers, "egress.providers", "Providers"),
    (lambda plan: True, "egress.hosts", "Hosts"),  # Any program may look up a name.
    (uses_agents, "agents.feature", "Agents"),
)


def of(loaded: Loaded, keys: Sequence[str] = ()) -> list[Feature]:
    """The plan's features. Raises InputError if one refuses it; `keys` are the operator's files."""
    features: list[Feature] = []
    for is_used, module, name in _FEATURES:
        if is_used(loaded.plan):
            features.append(getattr(import_module(f"probe.{module}"), name)(tuple(features)))
    try:
        for feature in features:
            feature.check(loaded, keys)
    except InputError as error:
        raise InputError(f"{loaded.file}: {error}") from None
    return features
