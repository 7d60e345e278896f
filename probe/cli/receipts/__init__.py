"""`genesis-probe receipts`: each action is a module, imported only when it runs."""

import argparse
from importlib import import_module

_REFERENCE = "a receipt file, a run id or its start, or `latest`"
_JSON = "print one JSON object"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def add(name: str, summary: str, status: str | None = None) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return actions.add_parser(name, help=summary, description=description, epilog=status)

    action = add("list", "list the stored receipts, newest first")
    amount = action.add_mutually_exclusive_group()
    amount.add_argument("--limit", type=int, default=20, metavar="N", help="how many (default 20)")
    amount.add_argument("--all", action="store_true", help="list every receipt")
    action.add_argument("--json", action="store_true", help=_JSON)

    action = add("show", "say what a run proved, by which evidence, and what it left unchecked")
    action.add_argument(
        "receipt", nargs="?", default="latest", metavar="RECEIPT", help=f"{_REFERENCE} (default)"
    )
    action.add_argument("--manifest", action="store_true", help="list the root's entries too")
    action.add_argument("--json", action="store_true", help=_JSON)

    action = add(
        "verify",
        "check a receipt's soundness, and on request its signature and kept files",
        "Exit status: 0 sound, also for a failed run; 1 unsound, or a requested check fails; "
        "2 no receipt.",
    )
    action.add_argument("receipt", metavar="RECEIPT", help=_REFERENCE)
    action.add_argument("--key", metavar="PUB", help="demand an envelope signed by this key")
    action.add_argument("--evidence", metavar="DIR", help="hash the kept files in this folder")
    action.add_argument("--json", action="store_true", help=_JSON)

    action = add("diff", "show what differs between two receipts")
    action.add_argument("a", metavar="A", help=_REFERENCE)
    action.add_argument("b", metavar="B", help="the receipt to compare it with")
    action.add_argument("--all", action="store_true", help="include ids, times and file sizes")
    action.add_argument("--exit-code", action="store_true", help="exit 1 if they differ")
    action.add_argument("--json", action="store_true", help=_JSON)

    action = add("report", "write a report on one receipt, or on two side by side")
    action.add_argument(
        "a", nargs="?", metavar="A", help=f"{_REFERENCE}; optional with --transcript"
    )
    action.add_argument("b", nargs="?", metavar="B", help="a receipt to compare it with")
    action.add_argument(
        "--format",
        choices=("html", "markdown", "junit"),
        help="default: by the ending of --output (.html, .xml), else markdown",
    )
    action.add_argument(
        "--transcript",
        action="append",
        default=[],
        metavar="FILE",
        help="draw this run's turns as a timeline, which makes the report private; twice for two",
    )
    action.add_argument("-o", "--output", metavar="FILE", help="write here instead of to stdout")

    _configure_accept(
        add(
            "accept",
            "turn evidence into a decision, by a named policy",
            "Exit status: 0 the decision promotes, 1 it does not, 2 bad input.",
        )
    )

    action = add("keygen", "make an Ed25519 key pair for --sign")
    action.add_argument("prefix", metavar="PREFIX", help="writes PREFIX.key and PREFIX.pub")

    action = add("schema", "print the JSON Schema of a receipt or a plan")
    action.add_argument(
        "kind", nargs="?", choices=("receipt", "plan"), default="receipt", help="default: receipt"
    )


def _configure_accept(action: argparse.ArgumentParser) -> None:
    action.add_argument(
        "--policy", required=True, choices=("isolation", "visible-proof"), help="the rules to apply"
    )
    action.add_argument(
        "inputs",
        nargs="+",
        metavar="NAME=FILE",
        help="isolation takes receipt=FILE; visible-proof takes proof=FILE and maybe idle=FILE",
    )
    action.add_argument("--json", action="store_true", help=_JSON)
    extra = action.add_argument_group("further demands of the isolation policy")
    extra.add_argument(
        "--max-age", metavar="AGE", help="the run ended at most this long ago: 90s, 15m, 12h, 7d"
    )
    extra.add_argument("--key", metavar="PUB", help="this key signed the receipt")
    extra.add_argument("--commit", metavar="HEX", help="the run was on this commit, and clean")
    extra.add_argument(
        "--plan-sha256",
        metavar="HEX",
        help="the run's plan has this digest, and no --allow or --var changed it",
    )
    extra.add_argument(
        "--no-warnings", action="store_true", default=None, help="the run has no warning"
    )


def main(arguments: argparse.Namespace) -> int:
    status: int = import_module(f"{__name__}.{arguments.action}_action").main(arguments)
    return status
