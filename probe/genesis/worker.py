"""Reads the App Worker's tree straight from the bridge."""

import asyncio

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from children import profile
from children.link import BridgeError, Link

#: Neo builds its tree in stages, each of which can be read twice; the grid's rows come last.
LAST_CLASS = {"bigdata": "Neo.grid.Row"}
POLL_SECONDS = 0.025


class NotOneWorker(Exception):
    """The bridge has several workers, or one of another app."""


def read(link: Link) -> list[str] | None:
    """The outline of the only worker's tree, or None if there is no tree now."""
    return asyncio.run(_read(link))


def await_layout(link: Link, app: str, seconds: float) -> bool:
    """Whether the app finished building its tree in time. No event says so, hence the polling."""
    previous = None

    async def finished() -> bool:
        nonlocal previous
        before, previous = previous, await _read(link)
        if previous is None or app not in LAST_CLASS:
            return previous is not None
        return LAST_CLASS[app] in previous and previous == before

    retrying = AsyncRetrying(
        retry=retry_if_result(lambda done: not done),
        wait=wait_fixed(POLL_SECONDS),
        stop=stop_after_delay(seconds),
        retry_error_callback=lambda _: False,
    )
    return asyncio.run(retrying(finished))


async def _read(link: Link) -> list[str] | None:
    try:
        match await link.ask("get_worker_topology"):
            case []:
                return None
            case [{"appName": profile.APP_NAME, "appWorkerId": worker}]:
                arguments = {"sessionId": worker, **profile.TREE_ARGUMENTS}
                result = await link.ask("get_component_tree", arguments)
            case _:
                raise NotOneWorker
    except BridgeError:
        return None
    return profile.outline(result.get("tree")) if isinstance(result, dict) else None
