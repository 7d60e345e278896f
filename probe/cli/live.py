"""`genesis-probe live`: start the two-party proof, steer it, or play its outside party."""

import argparse
import sys
from pathlib import Path
from typing import Any

import msgspec
import orjson

from probe.cli import stack
from probe.control import remote
from probe.genesis import app
from probe.live import KIND, bearer, wording
from probe.live.session import freeze_request
from probe.runtime.options import DEFAULT_WAIT
from receipts import jsonio
from receipts.errors import InputError

_STEERING = {
    "status": "show where the run is, and the code that is due",
    "freeze": "fix the outside party's answer, once",
    "reveal": "reveal the oracle and review the frozen answer",
    "cleanup": "acknowledge the review, erase the root and issue the receipt",
    "abort": "end the run as a failure, with full cleanup",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return actions.add_parser(name, help=summary, description=description)

    start = action("start", "bring the stack up, commit to the oracle, and wait")
    _add_bearer(start, "write a new token to this new file, which is removed at cleanup")
    app.add_flags(start)
    stack.add_flags(start)

    steer = {name: action(name, summary) for name, summary in _STEERING.items()}
    steer["status"].add_argument(
        "--wait", type=int, default=0, metavar="SECONDS", help="wait this long for the commitment"
    )
    steer["freeze"].add_argument("file", metavar="DELIVERABLE", help="the answer, as a JSON file")
    steer["reveal"].add_argument("code", metavar="CODE", help="the code that `freeze` printed")
    steer["cleanup"].add_argument("code", metavar="CODE", help="the code that `reveal` printed")
    for each in steer.values():
        remote.add_flags(each)

    answer = action("answer", "act as the outside party, and print its deliverable")
    answer.add_argument("url", metavar="URL", help="the endpoint, on loopback")
    _add_bearer(answer, "read the token from this file")


def _add_bearer(parser: argparse.ArgumentParser, file_help: str) -> None:
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--bearer-env", metavar="NAME", help="take the token from this variable")
    either.add_argument("--bearer-file", type=Path, metavar="FILE", help=file_help)


def main(arguments: argparse.Namespace) -> int:
    return {"start": _start, "answer": _answer}.get(arguments.action, _steer)(arguments)


def _start(arguments: argparse.Namespace) -> int:
    from probe import features
    from probe.engine.phases import execute
    from probe.live.proof import Proof

    file, variable = arguments.bearer_file, arguments.bearer_env
    if file:
        bearer.require_new(file)
    else:
        bearer.require_strong(bearer.from_env(variable))
    overrides = stack.overrides_from(arguments)
    chosen = app.provide(arguments)
    loaded = chosen.plan(overrides)
    loaded.plan.secrets["bearer"].from_env = variable
    proof = Proof(chosen, file, variable or "GENESIS_BEARER")
    result = execute(loaded, stack.options_from(arguments, "live"), [*features.of(loaded), proof])
    proof.finish(result)
    return result.exit_status


def _answer(arguments: argparse.Namespace) -> int:
    from probe.live.answer import answer, loopback_url

    url, file = loopback_url(arguments.url), arguments.bearer_file
    token = bearer.from_file(file) if file else bearer.from_env(arguments.bearer_env)
    from probe.genesis.journey import JourneyError

    try:
        deliverable = answer(url, token, DEFAULT_WAIT)
    except JourneyError as error:
        print(f"genesis-probe: no answer: {error}", file=sys.stderr)
        return 1
    _print(msgspec.to_builtins(deliverable), orjson.OPT_INDENT_2)
    return 0


def _steer(arguments: argparse.Namespace) -> int:
    try:
        status = _await_commitment(arguments) if getattr(arguments, "wait", 0) else _ask(arguments)
    except InputError as error:
        status = remote.unanswered(error)
    if arguments.json:
        _print(status)
    if "error" in status:
        raise InputError(status["error"])
    if not arguments.json:
        print(wording.describe(status))
        if "status" not in status and (step := wording.next_step(status)):
            print(step + f" --run {status['runId'][:8]}" * bool(arguments.run))
    return int(status["exitStatus"]) if arguments.action == "cleanup" else 0


def _ask(arguments: argparse.Namespace) -> dict[str, Any]:
    typed = getattr(arguments, "code", "").encode(errors="replace").decode()
    request = {"step": arguments.action, "code": typed}
    if arguments.action == "freeze":
        try:
            request = freeze_request(jsonio.read_bytes(arguments.file))
        except InputError as error:
            state = remote.send(KIND, arguments.run, {"step": "status"})
            reason = str(error).encode(errors="replace").decode()
            return {"runId": state["runId"], "state": state["state"], "error": reason}
    return remote.send(KIND, arguments.run, request)


def _await_commitment(arguments: argparse.Namespace) -> dict[str, Any]:
    """The run may not exist yet, so there is nothing to wait on but time."""
    import tenacity

    def give_up(attempts: tenacity.RetryCallState) -> dict[str, Any]:
        assert attempts.outcome
        return {**attempts.outcome.result(), "error": "the run has not committed yet"}

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(remote.NoRun)
        | tenacity.retry_if_result(lambda status: status["state"] == "starting"),
        wait=tenacity.wait_fixed(0.1),
        stop=tenacity.stop_after_delay(arguments.wait),
        retry_error_callback=give_up,
    )(_ask, arguments)


def _print(value: object, option: int = 0) -> None:
    sys.stdout.buffer.write(orjson.dumps(value, option=option | orjson.OPT_APPEND_NEWLINE))
