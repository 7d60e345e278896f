"""Applies the flags that change a plan, such as `--allow`, `--var` and `--workspace`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

import msgspec

from probe.plan.model import Allow, Plan, Workspace
from probe.plan.placeholders import escape
from probe.plan.refusal import check_names, refuse
from probe.plan.rules import names_outside_path
from probe.plan.shape import nearest
from receipts.model import GIVEN_WITH_ALLOW, AllowanceKind
from receipts.privacy import private_kind


class Overrides(NamedTuple):
    allowances: Sequence[Allow]
    variables: Mapping[str, str]
    strict: bool
    workspace: Workspace | None = None
    forbid: Sequence[str] = ()
    keep: Sequence[str] = ()
    sinkhole: bool = False

    def apply(self, plan: Plan) -> None:
        """Change the plan. Do so before its rules are checked, so that they cover the changes."""
        check_names("--var", "NAME", self.variables, plan.vars)
        if private := next(filter(None, map(private_kind, self.variables)), None):
            refuse("--var", f"its name is published, and looks like {private}; rename it")
        plan.vars.update(self.variables)
        plan.allow += self.allowances
        plan.strict |= self.strict
        plan.forbid += self.forbid
        plan.keep += self.keep
        if self.workspace:
            plan.workspace = plan.workspace or Workspace()
            plan.workspace.mode = self.workspace.mode or plan.workspace.mode
            plan.workspace.share += self.workspace.share
        plan.sinkhole |= self.sinkhole


NO_OVERRIDES = Overrides((), {}, False)


def parse(allow: Iterable[str], var: Iterable[str], strict: bool) -> Overrides:
    allowances = [_allowance(*_split("--allow", word, "attempt=/opt/app/cache")) for word in allow]
    return Overrides(allowances, dict(_split("--var", word, "port=8080") for word in var), strict)


def _split(flag: str, word: str, example: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        refuse(flag, f"it takes a name and a value, as in {flag} {example}")
    return name, value


def _allowance(kind: str, value: str) -> Allow:
    kinds = list(get_args(AllowanceKind))
    if kind not in kinds:
        refuse("--allow", f"KIND is one of {', '.join(kinds)}{nearest(kind, kinds)}")
    if not value:
        refuse("--allow", f"{kind}= was given an empty value")
    allow = msgspec.structs.replace(Allow(reason=GIVEN_WITH_ALLOW), **{kind: value})
    if names_outside_path(allow) or allow.change:
        setattr(allow, kind, from_working_folder("--allow", value))
    return allow


def from_working_folder(flag: str, path: str) -> str:
    """On a command line a relative path starts at the working folder, not at the plan."""
    if not path:
        refuse(flag, "it was given an empty path")
    try:
        anchored = path.startswith(("/", "~", "{")) or (flag == "--allow" and path[0] == "*")
        return path if anchored else os.path.join(escape(os.getcwd()), path)
    except FileNotFoundError:
        refuse(flag, "the working folder no longer exists; change to one that does")
