"""Applies `--allow`, `--var` and `--strict` to a plan."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

import msgspec

from probe.plan.model import Allow, Plan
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

    def apply(self, plan: Plan) -> None:
        """Change the plan. Do so before its rules are checked, so that they cover the changes."""
        check_names("--var", "NAME", self.variables, plan.vars)
        if private := next(filter(None, map(private_kind, self.variables)), None):
            refuse("--var", f"its name is published, and looks like {private}; rename it")
        plan.vars.update(self.variables)
        plan.allow += self.allowances
        plan.strict |= self.strict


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
    # On a command line a relative path starts at the working folder, not at the plan.
    if names_outside_path(allow) and not value.startswith(("/", "~", "{", "*")):
        setattr(allow, kind, os.path.join(escape(_working_folder()), value))
    return allow


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        refuse("--allow", "the working folder no longer exists; change to one that does")
