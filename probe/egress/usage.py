"""Reads the tokens that one answer cost from the vendor's own usage fields. No I/O.

It knows Anthropic's Messages API, OpenAI's Responses and Chat Completions, and Gemini.
"""

from typing import Any

import orjson

#: Each covers the whole answer.
_TOTALS = ("total_tokens", "totalTokenCount")
#: Each pair is needed for a total, if none is given.
_PAIRS = (("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens"))
#: Anthropic counts these beside `input_tokens`. OpenAI's cached tokens are a part of it.
_CACHED = ("cache_creation_input_tokens", "cache_read_input_tokens")
_LAST_EVENTS = ("message_delta", "response.completed", "response.incomplete", "response.failed")
_FAILURES = ("error", "response.failed")
#: Events that come before the model has written anything.
_OPENINGS = ("ping", "message_start", "response.created", "response.queued", "response.in_progress")
#: These run no model. An answer that is fetched again still has the usage that was charged before.
FREE_METHODS = ("GET", "HEAD", "OPTIONS", "DELETE")
#: These only count a prompt's tokens, so their answers have no usage.
COUNTING_PATHS = (b"/count_tokens", b"/input_tokens", b":countTokens")


class Usage:
    """Give it an answer's JSON body, or the data of each of its events."""

    def __init__(self) -> None:
        #: Whether `tokens` is all that the answer cost.
        self.known = False
        self._fields: dict[str, int] = {}
        self._has_output = self._awaits_last_event = False

    @property
    def tokens(self) -> int:
        fields = self._fields
        parts = max(sum(fields.get(name, 0) for name in pair) for pair in _PAIRS)
        parts += sum(fields.get(name, 0) for name in _CACHED)
        return max(parts, *(fields.get(name, 0) for name in _TOTALS))

    def read(self, data: bytes | str) -> None:
        if data == "[DONE]":
            return self.end()
        try:
            found = orjson.loads(data)
        except orjson.JSONDecodeError:
            self._has_output = True
            return None
        for part in found if isinstance(found, list) else [found]:
            if isinstance(part, dict):
                self._read_object(part)
        return None

    def end(self) -> None:
        """The answer has arrived whole."""
        self.known |= self._is_whole and not self._awaits_last_event

    @property
    def _is_whole(self) -> bool:
        names = self._fields.keys()
        return bool(names & _TOTALS) or any(names >= set(pair) for pair in _PAIRS)

    def _read_object(self, part: dict[str, Any]) -> None:
        kind, inner = part.get("type"), part.get("message") or part.get("response")
        holder = inner if isinstance(inner, dict) else part
        usage = holder.get("usage") or holder.get("usageMetadata")
        counts = usage.items() if isinstance(usage, dict) else ()
        stated = {name: count for name, count in counts if type(count) is int and count >= 0}
        # A stream's figures are running totals.
        self._fields |= {name: max(n, self._fields.get(name, 0)) for name, n in stated.items()}
        if kind in _OPENINGS:
            self._awaits_last_event |= kind != "ping"
        elif kind in _LAST_EVENTS and stated:
            self.known = self._is_whole
        elif kind in _FAILURES:
            self.known |= not self._has_output
        else:
            self._has_output = True
