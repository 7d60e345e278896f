"""`genesis-probe calls`: decide an agent's waiting tool calls, from another terminal."""

import argparse

from probe.agents.tools.wording import KIND, describe
from probe.cli.receipts import output
from probe.control import remote
from receipts.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    status = "show each call that waits, with its arguments and its code"
    remote.add_flags(actions.add_parser("status", help=status, description=f"S{status[1:]}."))
    for verb in ("allow", "deny"):
        summary = f"{verb} one waiting call"
        action = actions.add_parser(verb, help=summary, description=f"{summary.capitalize()}.")
        action.add_argument("code", metavar="CODE", help="the code shown with the call")
        remote.add_flags(action)


def main(arguments: argparse.Namespace) -> int:
    request = {"action": arguments.action}
    if "code" in arguments:
        request["code"] = arguments.code.encode(errors="replace").decode()
    try:
        status = remote.send(KIND, arguments.run, request)
    except InputError as error:
        status = remote.unanswered(error)
    if arguments.json:
        output.write_json(status)
    if problem := status.get("error"):
        raise InputError(problem)
    if not arguments.json:
        done = [f"You {status['answer']} the call."] if "answer" in status else []
        output.write_lines([*done, *map(describe, status["calls"])] or ["No call is waiting."])
    return 0
