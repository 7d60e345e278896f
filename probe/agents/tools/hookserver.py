"""Answers an agent's hook, which asks about each tool call over a Unix socket in the root."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from probe.agents.tools.toolgate import Decision
from receipts.jsonio import MAX_BYTES


class Call(NamedTuple):
    id: str
    tool: str
    arguments: Any
    #: Where the agent says that it is; empty if it does not.
    folder: str


class HookServer:
    """Serves one turn. A request that it cannot read gets no answer, so the hook denies."""

    def __init__(
        self, path: Path, judge: Callable[[Call], Decision | None], on_prompt: Callable[[], None]
    ) -> None:
        self.prompted = False
        self._path, self._judge, self._on_prompt = path, judge, on_prompt
        self._socket = socket.socket(socket.AF_UNIX)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._closing = False

    @contextmanager
    def bound(self) -> Iterator[None]:
        """Hold the socket. A hook that comes before `start` waits for it."""
        with self._socket:
            self._path.unlink(missing_ok=True)
            self._socket.bind(str(self._path))
            self._socket.listen(128)
            # Not every system wakes a blocked accept when its socket is shut down.
            self._socket.settimeout(0.2)
            try:
                yield
            finally:
                self._closing = True
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                if self._thread.is_alive():
                    self._thread.join()
                with suppress(OSError):
                    self._path.unlink()

    def start(self) -> None:
        self._thread.start()

    def _accept(self) -> None:
        while not self._closing:
            with suppress(OSError):
                hook, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=(hook,), daemon=True).start()

    def _serve(self, hook: socket.socket) -> None:
        with hook, hook.makefile("rb") as stream, suppress(OSError, ValueError):
            hook.settimeout(30)
            answer = self._answer(orjson.loads(stream.read(MAX_BYTES)))
            hook.sendall(orjson.dumps(answer) + b"\n")

    def _answer(self, request: object) -> dict[str, Any]:
        match request:
            case {"hook_event_name": "UserPromptSubmit"}:
                self._on_prompt()
                self.prompted = True
                return {}
            case {
                "hook_event_name": "PreToolUse",
                "tool_use_id": str(call_id),
                "tool_name": str(tool),
                "tool_input": arguments,
                **rest,
            }:
                call = Call(call_id, tool, arguments, str(rest.get("cwd") or ""))
                if (decision := self._judge(call)) is None:
                    raise ValueError("the turn is over")
                output = {
                    "hookEventName": "PreToolUse",
                    "permissionDecision": "allow" if decision.allowed else "deny",
                    "permissionDecisionReason": decision.reason,
                }
                return {"hookSpecificOutput": output}
        raise ValueError("not a hook request")
