"""Audits whether a turn ran only with what the plan declares. It does no I/O.

Only what the agent recorded or the runner saw counts as evidence, never how it was launched.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from probe.agents.tools.toolgate import Tally
from probe.agents.vendors.adapter import Setup
from probe.agents.vendors.record import Account
from receipts.agents import AuditRow, AuditVerdict

#: A verdict, and its reason for the private report.
Result = tuple[AuditVerdict, str]

_OK: Result = ("ok", "")
_SILENT: Result = ("unknown", "the agent's record does not say")
#: A launcher that is a shell script sets these by itself.
_SHELL_VARIABLES = {"PWD", "OLDPWD", "SHLVL", "_"}


@dataclass(frozen=True)
class Observed:
    """What the runner and the kernel saw of the turn."""

    #: The environment that the agent was given, and the one that the kernel shows for it.
    constructed: Mapping[str, str]
    environment: Mapping[str, str] | None
    #: Requests that reached the proxy with this agent's placeholder.
    requests: int
    altered_files: Sequence[str]
    #: Protected files that it tried to read; None without the kernel's evidence.
    protected_reads: Sequence[str] | None
    managed_files: Sequence[str]
    prompt_hook_ran: bool
    tally: Tally


def audit(setup: Setup, version: str, said: Account, seen: Observed) -> dict[AuditRow, Result]:
    cwd = said.cwd and os.path.normpath(said.cwd)
    return {
        "plugins": _equal(said.plugins, {str(plugin) for plugin in setup.plugins}),
        "output-style": _equal(said.output_style, "default"),
        "credential-source": _credential(said, seen),
        "mcp-servers": _servers(setup, said),
        "working-folder": _equal(cwd, str(setup.cwd)),
        "version": _equal(said.version, version),
        "injected-files": _injected(setup, said, seen),
        "environment": _environment(seen),
        "ambient-settings": _ambient(said, seen),
        "hook": _hook(seen),
    }


def worst(one: AuditVerdict, other: AuditVerdict) -> AuditVerdict:
    """The worse of two verdicts, since a row is `ok` for a run only if it was in every turn."""
    return max(one, other, key=("ok", "unknown", "gap").index)


def _equal(found: object, declared: object) -> Result:
    if found is None:
        return _SILENT
    if found == declared:
        return _OK
    shown = [sorted(value) if isinstance(value, set) else value for value in (found, declared)]
    return "gap", f"the record has {shown[0]}, and the plan {shown[1]}"


def _credential(said: Account, seen: Observed) -> Result:
    if said.own_credential is False:
        return "gap", "the record names another credential source"
    if not seen.requests:
        return "unknown", "no request came to the proxy with the agent's placeholder"
    return _OK if said.own_credential else _SILENT


def _servers(setup: Setup, said: Account) -> Result:
    if said.mcp_servers is None:
        return _SILENT
    if down := [name for name, connected in said.mcp_servers.items() if not connected]:
        return "gap", f"not connected: {', '.join(down)}"
    if not said.mcp_servers_complete and set(said.mcp_servers) < set(setup.servers):
        return _SILENT
    return _equal(set(said.mcp_servers), set(setup.servers))


def _injected(setup: Setup, said: Account, seen: Observed) -> Result:
    if seen.altered_files:
        return "gap", f"changed since it was copied in: {', '.join(seen.altered_files)}"
    if not setup.context:
        return _OK
    if said.instructions is None:
        return _SILENT
    if setup.context.strip() not in said.instructions:
        return "gap", "the model was not given the whole context"
    return _OK


def _environment(seen: Observed) -> Result:
    if seen.environment is None:
        return "unknown", "the kernel did not show the agent's environment"
    names = {*seen.environment, *seen.constructed} - _SHELL_VARIABLES
    differing = sorted(n for n in names if seen.environment.get(n) != seen.constructed.get(n))
    return ("gap", f"a launcher changed {', '.join(differing)}") if differing else _OK


def _ambient(said: Account, seen: Observed) -> Result:
    found = [*(said.ambient or ()), *(seen.protected_reads or ()), *seen.managed_files]
    if found:
        return "gap", f"not declared: {', '.join(found)}"
    if seen.protected_reads is None:
        return "unknown", "reads are seen only at level confined"
    return _SILENT if said.ambient is None else _OK


def _hook(seen: Observed) -> Result:
    if not seen.prompt_hook_ran:
        return "gap", "the hook did not report the prompt"
    if missed := len(seen.tally.undecided) + seen.tally.unasked:
        return "gap", f"the hook gave no decision for {missed} of the turn's calls"
    return _OK if seen.tally.recorded else ("unknown", "the record lacks an allowed shell call")
