"""Counts what a provider's proxy spends, and says when nothing more may be forwarded."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

import httpx2

from probe.egress.usage import Usage
from probe.plan.agent_keys import Budget
from receipts.agents import BudgetUse

#: The most of one JSON answer, or of one event, that is held in order to read its usage.
MAX_HELD = 64 * 1024 * 1024


class Meter:
    """It changes on the proxy's thread alone, once that runs. `on_change` is called there."""

    def __init__(self, budget: Budget, on_change: Callable[[], None]) -> None:
        self.use = BudgetUse(budget.requests, budget.tokens)
        #: Which limit was passed, or stopped a request.
        self.exceeded: str | None = None
        self._on_change = on_change
        self._one_at_a_time = asyncio.Lock()

    def carry_over(self, earlier: BudgetUse) -> None:
        """Before the gate: go on from the totals of an earlier run of the same plan."""
        self.use.requests, self.use.tokens = earlier.requests, earlier.tokens
        self.use.unmetered_earlier = earlier.unmetered_earlier + earlier.unmetered

    @property
    def lost_count(self) -> bool:
        """Whether there is a limit on tokens that can no longer be shown to hold."""
        return self.use.max_tokens is not None and self.use.unmetered > 0

    def queue(self) -> AbstractAsyncContextManager[object]:
        """An answer's cost is known only at its end, so under a token limit the next one waits."""
        return nullcontext() if self.use.max_tokens is None else self._one_at_a_time

    def admit(self) -> str | None:
        """Count a request that is about to be forwarded, or say why it may not be."""
        use = self.use
        if use.max_requests is not None and use.requests >= use.max_requests:
            self.exceeded = self.exceeded or "requests"
        elif use.max_tokens is not None and use.tokens >= use.max_tokens:
            self.exceeded = self.exceeded or "tokens"
        elif not self.lost_count:
            use.requests += 1
        self._on_change()
        if self.exceeded:
            return f"the budget of {self.exceeded} is spent"
        return "an earlier answer did not say what it cost" if self.lost_count else None

    def charge(self, tokens: int) -> None:
        self.use.tokens += tokens
        if self.use.max_tokens is not None and self.use.tokens > self.use.max_tokens:
            self.exceeded = self.exceeded or "tokens"
        self._on_change()

    def miss(self) -> None:
        """Count a request that may have cost more than was charged."""
        self.use.unmetered += 1
        self._on_change()


class Reading:
    """Charges one answer to a meter, as its usage arrives."""

    def __init__(self, meter: Meter, needs_usage: bool) -> None:
        self._needs_usage = needs_usage
        self._meter, self._usage, self._charged = meter, Usage(), 0
        #: The request was turned down or never arrived, so it is free unless it says otherwise.
        self.declined = False

    async def follow(
        self, request: httpx2.Request, response: httpx2.Response, body: AsyncIterator[bytes]
    ) -> None:
        """Read `body` to its end. Each piece is charged before the next is asked for."""
        kind = response.headers.get("content-type", "")
        if kind.partition(";")[0].strip().lower() == "text/event-stream":
            decoded = httpx2.Response(
                200, headers={"content-type": "text/event-stream"}, content=body, request=request
            )
            async for event in httpx2.EventSource(decoded, MAX_HELD):
                self._read(event.data)
        else:
            held = bytearray()
            async for chunk in body:
                held += chunk[: MAX_HELD - len(held)]
            self._read(bytes(held))
        self._usage.end()

    def close(self) -> None:
        """Call it if the upstream got the whole request, however that ended."""
        if self._needs_usage and not self._usage.known and not self.declined:
            self._meter.miss()

    def _read(self, data: bytes | str) -> None:
        self._usage.read(data)
        if more := self._usage.tokens - self._charged:
            self._charged += more
            self._meter.charge(more)
