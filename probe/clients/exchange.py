"""Records what an MCP server really answered. It does no I/O.

The SDK's results are not evidence. It makes up errors of its own, gives an error without an id
to whichever call is waiting, and drops the tools that it dislikes from a list.
"""

from contextlib import suppress
from typing import Any

Message = dict[str, Any]


class Exchange:
    """One connection's record. Its requests are made one at a time."""

    def __init__(self) -> None:
        #: The request that has no answer yet.
        self.waiting: Message | None = None
        #: For each method, the answer to its latest request.
        self.answers: dict[str, Message] = {}
        #: What went wrong with the latest request, in our own words.
        self.problem = ""
        #: Over HTTP, the status of the latest POST.
        self.status: int | None = None

    def sent(self, message: Message) -> None:
        if "method" in message and "id" in message:
            self.waiting, self.problem = message, ""
            self.answers.pop(message["method"], None)

    def is_answer(self, message: Message) -> bool:
        """Whether this is the reply to the request that is waiting."""
        if self.waiting is None or not is_reply(message):
            return False
        number = message.get("id")
        if isinstance(number, str):  # The official clients take "7" for 7.
            with suppress(ValueError):
                number = int(number)
        return type(number) is int and number == self.waiting["id"]

    def received(self, message: Message) -> bool:
        """Record the message if it is the awaited answer, and say whether it was."""
        if not (self.waiting and self.is_answer(message)):
            return False
        self.answers[self.waiting["method"]], self.waiting = message, None
        return True


def messages_in(value: Any) -> list[Message]:
    """The JSON-RPC messages of a decoded text, which may be a batch of them."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict) and "jsonrpc" in item]


def is_reply(message: Message) -> bool:
    return "method" not in message
