"""Sets up one agent: finds its program, builds its home, and keeps its part of the receipt."""

import math
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from children import hook
from probe.agents import injected, tree
from probe.agents.recorder import Recorder
from probe.agents.tools import paths
from probe.agents.tools.asking import Operator
from probe.agents.tools.attached import Attached
from probe.agents.tree import File, Tree
from probe.agents.vendors.adapter import HOOK_SECONDS, Endpoint, Setup
from probe.agents.vendors.registry import ADAPTERS
from probe.agents.vendors.versions import install_hint
from probe.egress.proxy import Proxy
from probe.plan.agent_keys import ToolRules
from probe.plan.binding import outside_path
from probe.root import layout
from probe.runtime.faults import Fault, Halt, blocked
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts import agents
from receipts.codes import Code
from receipts.errors import InputError

ASK_SECONDS = 120.0


class Agent:
    def __init__(
        self,
        run: Run,
        name: str,
        proxies: Mapping[str, Proxy],
        attached: Attached,
        recorder: Recorder,
        operator: Operator | None,
    ) -> None:
        """Before the root exists. Halts if something that its turns need is missing."""
        self.name, self.child, self._attached = name, run.plan.children[name], attached
        self._confined = run.receipt.level == "confined"
        self._model = run.placeholders.expand(self.child.model)
        assert self.child.agent and self.child.provider and self.child.tools
        self._run, self.adapter = run, ADAPTERS[self.child.agent]
        self.recorder, self.operator = recorder, operator
        self.ask_seconds = self.child.ask_timeout or ASK_SECONDS
        self.proxy = proxies[self.child.provider]
        self.home = Path(run.root, f"agent-{name}")
        self.hook_socket = Path(run.root, "hook.sock")
        self.thread: str | None = None
        self.program = self._find_program(run)
        try:
            self._material = injected.gather(run.loaded, name, [])
        except InputError as error:  # It has changed since the plan was bound.
            advice = "A `context` file or `plugins` folder cannot be copied."
            raise blocked(advice, name, str(error)) from None
        self._setup: Setup | None = None
        self._installed: dict[Path, Tree] = {}
        self.record = agents.Agent(
            name,
            self.child.agent,
            self.child.provider,
            agents.ToolCounts("observe" if self.child.tools == "observe" else "enforce"),
            [
                agents.AuditEntry(row, required=row in self.child.require)
                for row in agents.AUDIT_ROWS
            ],
            injected=self._material.digests,
        )
        #: The operator's own logins and settings, which no child may read.
        self.personal = [
            os.path.realpath(os.path.expanduser(path)) for path in self.adapter.personal(os.environ)
        ]
        run.binding.unreadable.extend(self.personal)

    @property
    def cwd(self) -> Path:
        """Where it works, as the children see it and with no link. Fixed from its first turn."""
        if self._setup:
            return self._setup.cwd
        run = self._run
        usual = run.binding.project if run.scope else layout.WORK
        return Path(self._place(run.placeholders.expand(self.child.cwd) or usual))

    def rules(self, narrower: ToolRules | None) -> list[ToolRules]:
        """Its own rules and those of one turn, in the terms of its hook. Call `setup` first."""
        variables = {f"var.{name}": value for name, value in self._run.plan.vars.items()}

        def anchored(patterns: list[str] | None) -> list[str] | None:
            places = (str(self.cwd), self._places, variables)
            return patterns and [paths.anchored(pattern, *places) for pattern in patterns]

        return [
            ToolRules(
                allow=list(map(self.adapter.spell, rules.allow)),
                commands=rules.commands,
                ask=list(map(self.adapter.spell, rules.ask)),
                read=anchored(rules.read),
                write=anchored(rules.write),
            )
            for rules in (self.child.tools, narrower)
            if isinstance(rules, ToolRules)
        ]

    def setup(self, gate: OpenGate) -> Setup:
        """Its home is made for its first turn, when every attached child has its port."""
        if self._setup is None:
            self._setup = self._install(gate)
        return self._setup

    def altered_files(self) -> list[str]:
        def intact(path: Path, files: Tree) -> bool:
            try:
                return tree.read(path) == files
            except OSError:
                return False

        return [str(path) for path, files in self._installed.items() if not intact(path, files)]

    def managed_files(self) -> list[str]:
        folders = (Path(folder) for folder in self.adapter.MANAGED)
        return sorted(str(path) for folder in folders for path in folder.glob("*"))

    def _place(self, path: str) -> str:
        """Where a path of the plan leads for a child. A relative one starts at the root."""
        processes, path = self._run.processes, os.path.join(self._run.root, path)
        path = processes.stage.relocate(path) if processes.stage else path
        return processes.sight.resolve(path) or os.path.normpath(path)

    def _find_program(self, run: Run) -> str:
        wanted = run.placeholders.expand(self.child.program or self.adapter.PROGRAM)
        if "/" in wanted:
            wanted = outside_path(run.loaded, str(self.child.program))
        if found := shutil.which(wanted):
            return os.path.abspath(found)
        what = "Its `program`" if self.child.program else f"`{wanted}`"
        advice = f"{what} is missing or not executable; try: {install_hint(self.adapter)}"
        raise blocked(advice, self.name, f"looked for {wanted}")

    def _install(self, gate: OpenGate) -> Setup:
        ask = [sys.executable, "-I", "-S", hook.__file__, str(self.hook_socket)]
        ask.append(str(self.ask_seconds))
        # Resolved once, so that no link which the agent makes can move a pattern.
        value_of = self._run.placeholders.value_of
        self._places = {name: self._place(value_of(name)) for name in ("root", "plan_dir")}
        plugins = {self.home / f"plugin-{n}": p for n, p in enumerate(self._material.plugins, 1)}
        setup = Setup(
            home=self.home,
            cwd=self.cwd,
            provider=Endpoint(self.proxy.url, self.proxy.placeholder(self.name)),
            # The shell turns an interpreter that cannot start, or is killed, into a denial.
            hook=f"{shlex.join(ask)} || exit {hook.DENY}",
            confined=self._confined,
            model=self._model,
            servers={name: self._attached.endpoint(gate, name) for name in self.child.attach},
            plugins=list(plugins),
            context=self._material.context,
            hook_seconds=HOOK_SECONDS + math.ceil(self.ask_seconds),
        )
        config = self.adapter.files(setup)
        self._installed = plugins | {self.home / n: {"": File(data)} for n, data in config.items()}
        try:
            self.home.mkdir(0o700)  # Never one that a child made, which could be a link.
            for path, files in self._installed.items():
                tree.write(path, files)
        except OSError as error:
            detail = f"its home {self.home} could not be made: {error.strerror}"
            raise Halt(Fault(Code.CHILD_FAILED, self.name, detail=detail)) from None
        return setup
