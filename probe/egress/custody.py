"""A run's proxies: one for each provider, and one for each attached MCP child with a bearer."""

import hashlib
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import orjson

from probe.agents.rules import reach
from probe.agents.vendors.adapter import Endpoint
from probe.egress.proxy import Proxy
from probe.engine.bootstrap import blocked
from probe.plan.rules import ports_in
from probe.runtime.faults import Halt, out_of_time
from probe.runtime.launch import pipes
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from receipts.agents import ProviderUse
from receipts.codes import Code
from receipts.model import Child


class Custody:
    def __init__(self, run: Run) -> None:
        """Before the gate: the addresses and placeholders are fixed, and nothing listens."""
        self.proxies: dict[str, Proxy] = {}
        self.uses: list[ProviderUse] = []
        self._servers: dict[str, Endpoint] = {}
        for name, provider in run.plan.providers.items():
            self.uses.append(ProviderUse(name, reach(run.plan, provider)))
            proxy = self.proxies[name] = Proxy()
            run.resources.callback(proxy.close)
            run.values[f"proxy.{name}"] = proxy.url
            run.values[f"placeholder.{name}"] = proxy.placeholder("")
            if provider.script:
                _declare_script(run, name)
            _require_sendable(run, provider.secret)

    def open(self, gate: OpenGate) -> None:
        for name, provider in gate.run.plan.providers.items():
            key = gate.secrets[provider.secret] if provider.secret else secrets.token_urlsafe(32)
            if not provider.secret:
                gate.run.track(f"provider.{name}", key)
            if provider.upstream is None:
                locate = _locator(gate, _start_script(gate, name, key.strip()), name)
            else:
                locate = _locator(gate, provider.upstream, *ports_in(provider.upstream))
            _serve(gate, self.proxies[name], locate, key)

    def server(self, gate: OpenGate, name: str) -> Endpoint:
        """Where an agent reaches the MCP child `name`, without ever holding its bearer."""
        if name not in self._servers:
            self._servers[name] = _attach(gate, name)
        return self._servers[name]

    def count(self) -> None:
        for use in self.uses:
            proxy = self.proxies[use.name]
            use.forwarded, use.refused = sum(list(proxy.forwarded.values())), proxy.refused


def _declare_script(run: Run, name: str) -> None:
    run.receipt.children.append(Child(name))
    if run.receipt.level == "attested" and not run.excused("unobserved", name):
        fix = f'add [[allow]] unobserved = "{name}"'
        raise blocked(f"At level attested nothing observes {name}: {fix}.", name)


def _require_sendable(run: Run, secret: str | None) -> None:
    if not re.fullmatch(r"[ -~]*", run.binding.supplied.get(secret or "", "").strip()):
        raise blocked(f"The secret `{secret}` cannot go in a header: it must be one ASCII line.")


def _attach(gate: OpenGate, name: str) -> Endpoint:
    child = gate.run.plan.children[name]
    if child.mcp == "stdio":
        from probe.agents.tools.toolbridge import ToolBridge

        bridge = ToolBridge(name, gate.run.sessions[name])
        gate.run.resources.callback(bridge.close)
        gate.admit(bridge.socket)
        return bridge.endpoint
    url = gate.expand(str(child.mcp))
    if not child.bearer:
        return Endpoint(url)
    _require_sendable(gate.run, child.bearer)
    origin = f"http://{urlsplit(url).netloc}"
    proxy = Proxy()
    gate.run.resources.callback(proxy.close)
    _serve(gate, proxy, _locator(gate, origin, name), gate.secrets[child.bearer])
    return Endpoint(proxy.url + url.removeprefix(origin), proxy.placeholder(""))


def _serve(gate: OpenGate, proxy: Proxy, locate: Callable[[], str | None], key: str) -> None:
    proxy.open(locate, key.strip())
    gate.admit(proxy.socket)


def _locator(gate: OpenGate, upstream: str, *owners: str) -> Callable[[], str | None]:
    """A key goes to a child's port only while that child holds it."""

    def locate() -> str | None:
        try:
            url = gate.expand(upstream)
            for owner in owners:
                gate.check_owner(url, owner)
        except Halt:
            return None
        return url

    return locate


def _start_script(gate: OpenGate, name: str, key: str) -> str:
    run, said = gate.run, bytearray()
    script = Path(run.root, f"script-{name}.json")
    with script.open("xb") as file:
        file.write(orjson.dumps(run.expand(msgspec.to_builtins(run.plan.providers[name].script))))

    def hear(chunk: bytes) -> None:
        said.extend(chunk)
        run.loop.wake()

    digest = hashlib.sha256(key.encode()).hexdigest()
    argv = [run.value_of("python"), "-P", "-m", "children.provider", str(script), digest]
    env = {"PYTHONPATH": run.value_of("python_path")}
    gate.launch(name, argv, env, stdio=pipes(Callbacks(raw=hear)), serves=True)
    if not run.wait(lambda: said.endswith(b"\n")):
        raise Halt(out_of_time(Code.CHILD_NOT_READY, name, "time ran out before it listened"))
    return f"http://127.0.0.1:{int(said.split()[-1])}"
