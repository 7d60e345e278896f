"""Runs as an agent's PreToolUse hook: passes stdin to the runner, and prints its decision.

Usage: hook.py SOCKET [SECONDS]. Any error exits with 2, which both vendors read as a denial.
"""

import socket
import sys

DENY = 2
#: Beyond the SECONDS that the operator may take. The vendors' own hook time-out, after which they
#: would go ahead, is set longer than both together.
PATIENCE_SECONDS = 30


def ask(address: str, call: bytes, seconds: float) -> bytes:
    with socket.socket(socket.AF_UNIX) as runner:
        runner.settimeout(PATIENCE_SECONDS + seconds)
        runner.connect(address)
        runner.sendall(call)
        runner.shutdown(socket.SHUT_WR)
        with runner.makefile("rb") as answers:
            return answers.readline()


def main() -> int:
    try:
        answer = ask(sys.argv[1], sys.stdin.buffer.read(), sum(map(float, sys.argv[2:])))
        if answer.endswith(b"}\n"):
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()
            return 0
    except Exception:  # Any other exit status would let the call go ahead.
        pass
    print("The tool gate did not answer, so the call is denied.", file=sys.stderr)
    return DENY


if __name__ == "__main__":
    sys.exit(main())
