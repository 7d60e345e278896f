"""Gathers all that a format shows of one receipt. An unsound one is shown to prove nothing."""

from dataclasses import dataclass, field

from receipts import account, privacy
from receipts.account import Claim
from receipts.errors import InputError
from receipts.model import Receipt
from receipts.original import Original
from receipts.render import tables
from receipts.render.tables import Table
from receipts.render.words import duration, moment
from receipts.verify import Examined

UNSIGNED = (
    "Who issued this receipt is not checked here, and an unsigned one can be forged whole: "
    "use `genesis-probe receipts verify FILE --key PUB`"
)
SIGNED = (
    "A signature lies beside this receipt, and is not checked here: "
    "use `genesis-probe receipts verify FILE --key PUB`"
)
_SUMMARIES = {
    "success": "Every phase passed, with no finding.",
    "incomplete": "The run has no verdict.",
}


@dataclass
class View:
    receipt: Receipt | Original
    title: str
    facts: dict[str, str]
    tables: list[Table]
    problems: list[str]
    proven: list[Claim] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    next_step: str | None = None

    @property
    def verdict(self) -> str:
        return "unsound" if self.problems else self.receipt.status

    @property
    def summary(self) -> str:
        if self.problems:
            return f"It claims {self.receipt.status}, but it does not hold up. Rely on none of it."
        if error := self.receipt.error:
            where = f" in phase {error.phase}" if error.phase else ""
            return f"{error.code}{where}: {error.message}"
        if isinstance(self.receipt, Original):
            return "The original runner reports success."
        count = len(self.receipt.warnings)
        warned = f" Read its {count} warning{'s' * (count > 1)}." if count else ""
        return _SUMMARIES[self.receipt.status] + warned


def build(examined: Examined, source: str, signed: bool = False) -> View:
    """Make the view. `signed` means that an envelope lies beside it, even a wrong one."""
    receipt = examined.receipt
    if receipt is None:
        raise InputError(
            f"{source} is not a well-formed receipt: {examined.problems[0]}. "
            "`genesis-probe receipts verify` lists every reason"
        )
    if isinstance(receipt, Original):
        details = tables.of_original(receipt)
        view = View(receipt, "original runner", _facts(receipt), details, examined.problems)
        view.not_checked = examined.notes
        if examined.sound:
            view.proven = list(account.proven_by_original(receipt))
    else:
        details = tables.of_receipt(receipt)
        view = View(receipt, receipt.plan.name, _facts(receipt), details, examined.problems)
        if examined.sound:
            view.proven = list(account.proven(receipt))
            view.not_checked = list(account.not_checked(receipt))
            view.next_step = account.next_step(receipt)
    view.not_checked.append(SIGNED if signed else UNSIGNED)
    return view


def _facts(receipt: Receipt | Original) -> dict[str, str]:
    facts = {"Started": moment(receipt.started_at), "Took": duration(receipt.duration_ms)}
    if isinstance(receipt, Original):
        versions = [(at, v) for at, _, v in privacy.walk(receipt.versions) if isinstance(v, str)]
        facts["Versions"] = ", ".join(f"{where} {value}" for where, value in versions)
    else:
        made = receipt.versions
        state = {True: " (clean)", False: " (with uncommitted changes)", None: ""}[made.clean]
        facts |= {
            "Level": (receipt.level or "none fixed")
            + ", strict" * receipt.strict
            + ", sinkhole" * receipt.sinkhole,
            "Mode": f"{receipt.mode}, {receipt.app} app" if receipt.app else receipt.mode,
            "Tool": f"genesis-probe {made.tool} on {made.platform}",
            "Programs": ", ".join(f"{name} {version}" for name, version in made.programs.items()),
            "Run": receipt.run_id,
            "Commit": f"{made.commit}{state}" if made.commit else "",
            "Plan SHA-256": receipt.plan.sha256,
        }
    if receipt.tools:
        facts["Tools"] = f"{receipt.profile}: " * bool(receipt.profile) + ", ".join(receipt.tools)
    return {name: value for name, value in facts.items() if value}
