"""Picks and words the answers that the gateway gives itself. No I/O."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from probe.egress.http1 import Headers, answer_head
from probe.plan.host_keys import CannedReply


class Answer(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    def encode(self, method: bytes, keep_alive: bool) -> bytes:
        headers = [*self.headers, *[(b"connection", b"close")] * (not keep_alive)]
        if self.status not in (204, 304):
            headers.append((b"content-length", b"%d" % len(self.body)))
        return answer_head(self.status, headers) + (b"" if method == b"HEAD" else self.body)


def refusal(status: int, reason: str) -> Answer:
    body = orjson.dumps({"message": f"genesis-probe: {reason}"})
    return Answer(status, [(b"content-type", b"application/json")], body)


class Replies:
    def __init__(self, replies: Sequence[CannedReply], expand: Callable[[Any], Any]) -> None:
        self._rows = [
            (reply.method, "?" in reply.path, _glob(expand(reply.path)), _answer(reply, expand))
            for reply in replies
        ]

    def find(self, method: bytes, target: bytes) -> Answer | None:
        whole = target.decode(errors="replace")
        for wanted, with_query, glob, answer in self._rows:
            text = whole if with_query else whole.partition("?")[0]
            fits = glob.match(text) or glob.match(unquote(text))
            if fits and (not wanted or wanted.upper().encode() == method):
                return answer
        return None


def _glob(path: str) -> re.Pattern[str]:
    """Only `*` is special."""
    return re.compile(translate(re.sub(r"[?\[]", r"[\g<0>]", path)))


def _answer(reply: CannedReply, expand: Callable[[Any], Any]) -> Answer:
    body = expand(reply.body)
    # A secret that was supplied with its final line break must not end the head.
    headers = {k.lower(): " ".join(v.splitlines()) for k, v in expand(reply.headers).items()}
    if body != "":
        text = isinstance(body, str)
        headers.setdefault(
            "content-type", "text/plain; charset=utf-8" if text else "application/json"
        )
    data = body.encode(errors="surrogateescape") if isinstance(body, str) else orjson.dumps(body)
    pairs = [(k.encode(), v.encode(errors="surrogateescape")) for k, v in headers.items()]
    return Answer(reply.status, pairs, data)
