"""Runs a proxy for each of a plan's providers, and the scripted provider where one is asked for."""

import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path

import msgspec
import orjson

from probe.egress import rules
from probe.egress.custody import require_sendable
from probe.egress.proxy import Proxy
from probe.plan.model import Loaded
from probe.plan.rules import ports_in
from probe.runtime.faults import Halt, blocked, out_of_time
from probe.runtime.feature import Feature
from probe.runtime.launch import pipes
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from receipts.agents import Agents, ProviderUse
from receipts.codes import Code
from receipts.model import Child


class Providers(Feature):
    def check(self, loaded: Loaded, keys: Sequence[str]) -> None:
        rules.check(loaded.plan, loaded.allow_remote)

    def prepare(self, run: Run) -> None:
        """The addresses and placeholders are fixed here, and nothing listens before the gate."""
        self._run = run
        self.proxies: dict[str, Proxy] = {}
        self._record = run.receipt.agents = Agents([], [])
        for name, provider in run.plan.providers.items():
            self._record.providers.append(ProviderUse(name, rules.reach(run.plan, provider)))
            proxy = self.proxies[name] = Proxy()
            run.resources.callback(proxy.close)
            run.placeholders.values[f"proxy.{name}"] = proxy.url
            run.placeholders.values[f"placeholder.{name}"] = proxy.placeholder("")
            if provider.script:
                _declare_script(run, name)
            require_sendable(provider.secret, run.binding.supplied.get(provider.secret or "", ""))
        # Before the proxies close, and whether or not the processes can be shown to have ended.
        run.resources.callback(self.collect, run)

    def open(self, gate: OpenGate) -> None:
        for name, provider in self._run.plan.providers.items():
            key = gate.secrets[provider.secret] if provider.secret else secrets.token_urlsafe(32)
            if not provider.secret:
                self._run.tracked.track({f"provider.{name}": key})
            if provider.upstream is None:
                upstream, owners = _start_script(self._run, gate, name, key.strip()), [name]
            else:
                upstream, owners = provider.upstream, ports_in(provider.upstream)
            _serve(gate, self.proxies[name], upstream, owners, key)

    def guard_child(self, gate: OpenGate, child: str, origin: str, bearer: str) -> Proxy:
        """Start a proxy that holds the secret `bearer` for a child's own server."""
        require_sendable(bearer, gate.secrets[bearer])
        proxy = Proxy()
        self._run.resources.callback(proxy.close)
        _serve(gate, proxy, origin, [child], gate.secrets[bearer])
        return proxy

    def collect(self, run: Run) -> None:
        for use in self._record.providers:
            proxy = self.proxies[use.name]
            use.forwarded, use.refused = sum(list(proxy.forwarded.values())), proxy.refused


def _declare_script(run: Run, name: str) -> None:
    run.receipt.children.append(Child(name))
    if run.receipt.level == "attested" and not run.findings.excused("unobserved", name):
        fix = f'add [[allow]] unobserved = "{name}"'
        raise blocked(f"At level attested nothing observes {name}: {fix}.", name)


def _serve(gate: OpenGate, proxy: Proxy, upstream: str, owners: list[str], key: str) -> None:
    """A key goes to a child's port only while that child holds it."""

    def locate() -> str | None:
        try:
            url = gate.expand(upstream)
            for owner in owners:
                gate.check_owner(url, owner)
        except Halt:
            return None
        return url

    proxy.open(locate, key.strip())
    gate.admit(proxy.socket)


def _start_script(run: Run, gate: OpenGate, name: str, key: str) -> str:
    said = bytearray()
    script = Path(run.root, f"script-{name}.json")
    with script.open("xb") as file:
        file.write(
            orjson.dumps(
                run.placeholders.expand(msgspec.to_builtins(run.plan.providers[name].script))
            )
        )

    def hear(chunk: bytes) -> None:
        said.extend(chunk)
        run.waiting.loop.wake()

    digest = hashlib.sha256(key.encode()).hexdigest()
    argv = [
        run.placeholders.value_of("python"),
        "-P",
        "-m",
        "children.provider",
        str(script),
        digest,
    ]
    env = {"PYTHONPATH": run.placeholders.value_of("python_path")}
    gate.launch(name, argv, env, stdio=pipes(Callbacks(raw=hear)), serves=True)
    if not run.waiting.until(lambda: said.endswith(b"\n")):
        raise Halt(out_of_time(Code.CHILD_NOT_READY, name, "time ran out before it listened"))
    return f"http://127.0.0.1:{int(said.split()[-1])}"
