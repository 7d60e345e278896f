"""Gives agents the plan's MCP servers, without ever giving them a server's bearer."""

from urllib.parse import urlsplit

from probe.agents.vendors.adapter import Endpoint
from probe.clients.sessions import Sessions
from probe.egress.providers import Providers
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run


class Attached:
    def __init__(self, run: Run, agents: Feature) -> None:
        self._children, self._resources, self._use = run.plan.children, run.resources, agents.use
        self._endpoints: dict[str, Endpoint] = {}

    def endpoint(self, gate: OpenGate, name: str) -> Endpoint:
        if name not in self._endpoints:
            self._endpoints[name] = self._attach(gate, name)
        return self._endpoints[name]

    def _attach(self, gate: OpenGate, name: str) -> Endpoint:
        child = self._children[name]
        if child.mcp == "stdio":
            from probe.agents.tools.toolbridge import ToolBridge

            bridge = ToolBridge(name, self._use(Sessions).of(gate, name))
            self._resources.callback(bridge.close)
            gate.admit(bridge.socket)
            return bridge.endpoint
        url = gate.expand(str(child.mcp))
        if not child.bearer:
            return Endpoint(url)
        origin = f"http://{urlsplit(url).netloc}"
        proxy = self._use(Providers).guard_child(gate, name, origin, child.bearer)
        return Endpoint(proxy.url + url.removeprefix(origin), proxy.placeholder(""))
