"""Names the adapter of each vendor."""

from probe.agents.vendors import claude, codex
from probe.agents.vendors.adapter import Adapter

ADAPTERS: dict[str, Adapter] = {"claude": claude, "codex": codex}
