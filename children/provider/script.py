"""Chooses the scripted model's next move. It does no I/O, and knows neither vendor's API."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

#: What each answer says that it cost, so that a budget can be rehearsed.
INPUT_TOKENS, OUTPUT_TOKENS = 90, 10


class Unscripted(Exception):
    """The script has no answer to this request."""


@dataclass(frozen=True)
class Request:
    """What followed the model's last move: a prompt, or the result of the call `call_id`."""

    text: str
    call_id: str | None = None


@dataclass(frozen=True)
class Move:
    """Either `say`, or a call: of the vendor's shell tool, or of `tool` with `input`."""

    call_id: str
    say: str | None = None
    shell: str | None = None
    tool: str | None = None
    input: dict[str, Any] = field(default_factory=dict)


class Script:
    """The plan's replies, one for each prompt. A repeated request gets the same move."""

    def __init__(self, replies: list[dict[str, Any]], used: Iterable[int] = ()) -> None:
        self._replies = replies
        #: The positions of the replies that have been given, in this run or one that it resumes.
        self.used = set(used)
        self._taken: dict[str, int] = {}

    def answer(self, request: Request) -> Move:
        if request.call_id is None:
            reply, position = self._reply_to(request.text), 0
        elif found := re.fullmatch(r"call_(\d{1,6})_(\d{1,6})_\w+", request.call_id):
            reply, position = int(found[1]), int(found[2]) + 1
        else:
            raise Unscripted("the request answers a call that this script did not make")
        if reply >= len(self._replies):
            raise Unscripted("the request answers a call that this script did not make")
        moves = self._replies[reply]["do"]
        move = dict(moves[position]) if position < len(moves) else {"say": "Done."}
        if move.get("say") is not None and request.call_id is not None:
            move["say"] = move["say"].replace("{result}", request.text)
        # The id carries the place in the script, so that a turn needs no state here.
        return Move(f"call_{reply}_{position}_{secrets.token_hex(6)}", **move)

    def _reply_to(self, prompt: str) -> int:
        if prompt not in self._taken:
            for index, reply in enumerate(self._replies):
                if index not in self.used and reply.get("when", "") in prompt:
                    self._taken[prompt] = index
                    self.used.add(index)
                    break
            else:
                raise Unscripted("the script has no unused reply whose `when` is in this prompt")
        return self._taken[prompt]


def text_of(content: Any) -> str:
    """The text of a message, which is a string or a list of blocks of which some have `text`."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or [] if "text" in block)
