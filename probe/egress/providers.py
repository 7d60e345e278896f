"""Runs a proxy for each of a plan's providers, and the scripted provider where one is asked for."""

import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
import orjson

from probe.egress import rules
from probe.egress.budget import Meter
from probe.egress.custody import require_sendable
from probe.egress.proxy import Proxy
from probe.plan.model import Loaded
from probe.plan.rules import ports_in
from probe.runtime.faults import Fault, Halt, blocked, out_of_time
from probe.runtime.feature import Feature
from probe.runtime.launch import pipes
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from receipts.agents import Agents, ProviderUse, spending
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
        self._reported: set[str] = set()
        #: Of the runs that this one resumes: each provider's counts, and its used replies.
        self._carried: dict[str, ProviderUse] = {}
        self._used: Mapping[str, list[int]] = {}
        # After the proxies have closed, which cuts off the answers that are still on their way,
        # and whether or not the processes can be shown to have ended.
        run.resources.callback(self._account)
        for name, provider in run.plan.providers.items():
            self._record.providers.append(ProviderUse(name, rules.reach(run.plan, provider)))
            on_change = partial(run.waiting.loop.post, self._account)
            meter = Meter(provider.budget, on_change) if provider.budget else None
            proxy = self.proxies[name] = Proxy(meter)
            run.resources.callback(proxy.close)
            run.placeholders.values[f"proxy.{name}"] = proxy.url
            run.placeholders.values[f"placeholder.{name}"] = proxy.placeholder("")
            if provider.script:
                _declare_script(run, name)
            require_sendable(provider.secret, run.binding.supplied.get(provider.secret or "", ""))
        self._account()

    def open(self, gate: OpenGate) -> None:
        for name, provider in self._run.plan.providers.items():
            key = gate.secrets[provider.secret] if provider.secret else secrets.token_urlsafe(32)
            if not provider.secret:
                self._run.tracked.track({f"provider.{name}": key})
            if provider.upstream is None:
                used = self._used.get(name, [])
                upstream, owners = _start_script(self._run, gate, name, key.strip(), used), [name]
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

    def carry(self, earlier: Sequence[ProviderUse], used: Mapping[str, list[int]]) -> None:
        """Before `open`: go on from an earlier run's counts, budgets and places in the scripts."""
        self._carried, self._used = {use.name: use for use in earlier}, used
        for use in earlier:
            if use.budget and (meter := self.proxies[use.name].meter):
                meter.carry_over(use.budget)
        self._account()

    def used_replies(self) -> dict[str, list[int]]:
        """The positions of the replies that each scripted provider has given. Raises OSError."""
        scripted = (name for name, provider in self._run.plan.providers.items() if provider.script)
        return {name: _read_used(_used_path(self._run, name)) for name in scripted}

    def _account(self) -> None:
        """Bring the receipt's counts up to date, and end the run if a budget does not hold."""
        for use in self._record.providers:
            proxy = self.proxies[use.name]
            use.forwarded, use.refused = sum(list(proxy.forwarded.values())), proxy.refused
            if before := self._carried.get(use.name):
                use.forwarded += before.forwarded
                use.refused += before.refused
            if proxy.meter:
                use.budget = msgspec.structs.replace(proxy.meter.use)
                self._judge(use.name, proxy.meter)
        if any(use.budget for use in self._record.providers):
            self._run.ledger.checkpoint()  # What was spent must be known even if we are killed.

    def _judge(self, name: str, meter: Meter) -> None:
        findings = self._run.findings
        if name in self._reported:
            return
        if meter.exceeded:
            advice = f"Raise `budget.{meter.exceeded}` of [providers.{name}], or narrow the task."
            detail = f"provider {name} has had {spending(meter.use)}"
            fault = Fault(Code.BUDGET_EXCEEDED, role=name, advice=advice, detail=detail)
        elif meter.lost_count and not findings.halted:  # Halting cuts answers off by itself.
            advice = (
                f"An answer of provider {name} was cut off or had no usage fields, so its tokens "
                "are unknown. If it never gives them, keep only `requests` in its `budget`."
            )
            fault = Fault(Code.EVIDENCE_UNAVAILABLE, role=name, advice=advice)
        else:
            return
        self._reported.add(name)
        findings.halt(fault)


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


def _used_path(run: Run, name: str) -> Path:
    return Path(run.root, f"script-{name}.used")


def _read_used(path: Path) -> list[int]:
    return sorted(map(int, re.findall(rb"\d{1,6}", path.read_bytes()))) if path.is_file() else []


def _start_script(run: Run, gate: OpenGate, name: str, key: str, used: list[int]) -> str:
    said = bytearray()
    if run.options.checkpoint:
        with _used_path(run, name).open("x") as notes:
            notes.writelines(f"{position}\n" for position in used)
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
