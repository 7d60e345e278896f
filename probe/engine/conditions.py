"""Waits for one child to meet its `ready` conditions. This runs on a thread."""

import os
from collections.abc import Sequence

from probe.plan.model import Child, Ready
from probe.plan.rules import in_root
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.watch import Watch


def await_ready(
    gate: OpenGate,
    watch: Watch,
    child: Child,
    root: str,
    port_wanted: bool,
    features: Sequence[Feature],
) -> None:
    """Leaves the child's port, if it has one, in `watch.port`."""
    ready, process = child.ready or Ready(), watch.process
    if child.mcp or ready.http:
        from probe.clients.session import preload

        watch.awaited = "the runner's own client to load"
        preload("probe.clients.streamable" if child.mcp else "probe.clients.http")
    if child.sinks:
        if process.reported_port:
            watch.port = process.reported_port
            watch.listener()
        return
    if ready.log:
        watch.until("its log pattern", lambda: process.said_ready)
    if file := ready.file:
        watch.until(f"the file {file}", lambda: os.path.lexists(f"{root}/{in_root(file)}"))
    if ready.exit:
        watch.until("its exit", lambda: process.exit_code == 0)
    if port_wanted and not watch.port:
        watch.discover_port()
    elif ready.listen or (port_wanted and not child.ready):
        watch.listener()
    if ready.http:
        _await_page(watch, ready.http)
    for feature in features:
        feature.await_child(gate, watch)
    if not (child.mcp or child.ready or port_wanted):
        watch.idle()


def _await_page(watch: Watch, template: str) -> None:
    from probe.clients.http import fetch

    url = watch.own_url(template)
    what = f"a status below 400 from {url}"

    def answers() -> bool:
        if not watch.holds_url(url, template):
            return False
        response = fetch("GET", url, {}, None, lambda: None, lambda _: False, seconds=5)
        last = response if isinstance(response, str) else f"it answered {response.status}"
        watch.awaited = f"{what} ({last})"
        return not isinstance(response, str) and response.status < 400

    watch.until(what, answers)
