"""`genesis-probe relay`: read, question and acknowledge a review, from another terminal."""

import argparse
import sys

import orjson

from probe.agents.relay.wording import KIND, outcome
from probe.control import remote
from probe.runtime.options import RUN_LIMIT
from receipts.errors import InputError

_ACTIONS = {
    "status": "show where the relay is, with the waiting review and its code",
    "ack": "acknowledge the waiting review, so that its verdict takes effect",
    "ask": "put a question to the reviewer of the waiting review, which changes nothing",
    "direct": "record a direction, which the producer gets when the next phase opens",
    "abort": "end the run, with full cleanup",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name == "ack":
            action.add_argument("code", metavar="CODE", help="the code shown with the review")
        if name in ("ask", "direct"):
            action.add_argument("text", metavar="TEXT", nargs="+", help="what to say")
        remote.add_flags(action)


def main(arguments: argparse.Namespace) -> int:
    given = {
        "code": getattr(arguments, "code", ""),
        "text": " ".join(getattr(arguments, "text", ())),
    }
    message = {key: text.encode(errors="replace").decode() for key, text in given.items()}
    seconds = RUN_LIMIT if arguments.action == "ask" else None  # The answer takes a whole turn.
    try:
        reply = remote.send(KIND, arguments.run, message | {"action": arguments.action}, seconds)
    except InputError as error:
        reply = remote.unanswered(error)
    if arguments.json:
        sys.stdout.buffer.write(orjson.dumps(reply) + b"\n")
    if "error" in reply:
        raise InputError(reply["error"])
    if not arguments.json:
        print(outcome(arguments.action, reply))
    return 0
