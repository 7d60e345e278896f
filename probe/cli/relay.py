"""`genesis-probe relay`: read a waiting review and acknowledge it, from another terminal."""

import argparse
import sys

import orjson

from probe.agents.relay.wording import KIND, describe
from probe.control import remote
from receipts.errors import InputError

_ACTIONS = {
    "status": "show where the relay is, with the waiting review and its code",
    "ack": "acknowledge the waiting review, so that its verdict takes effect",
    "abort": "end the run, with full cleanup",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name == "ack":
            action.add_argument("code", metavar="CODE", help="the code shown with the review")
        remote.add_flags(action)


def main(arguments: argparse.Namespace) -> int:
    typed = getattr(arguments, "code", "").encode(errors="replace").decode()
    try:
        reply = remote.send(KIND, arguments.run, {"action": arguments.action, "code": typed})
    except InputError as error:
        reply = remote.unanswered(error)
    if arguments.json:
        sys.stdout.buffer.write(orjson.dumps(reply) + b"\n")
    if "error" in reply:
        raise InputError(reply["error"])
    if not arguments.json:
        print(describe(reply))
    return 0
