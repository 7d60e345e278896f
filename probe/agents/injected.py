"""Reads and digests the context files and plugin folders that a plan gives an agent."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from probe.agents import tree
from probe.agents.tree import Tree
from probe.containment import overlap
from probe.plan.binding import outside_path
from probe.plan.model import Loaded
from probe.plan.refusal import refuse
from receipts.agents import Injected
from receipts.errors import InputError
from receipts.jsonio import decode_text


@dataclass(frozen=True)
class Material:
    context: str
    plugins: list[Tree]
    digests: list[Injected]


def check(loaded: Loaded, keys: Sequence[str]) -> None:
    for name, child in loaded.plan.children.items():
        if child.agent:
            gather(loaded, name, keys)


def gather(loaded: Loaded, name: str, keys: Sequence[str]) -> Material:
    """Raises InputError for a source that cannot be copied, or that holds one of `keys`."""
    child, where = loaded.plan.children[name], f"[children.{name}]"

    def read(key: str, text: str, is_file: bool) -> Tree:
        source = os.path.realpath(outside_path(loaded, text))
        if any(overlap(source, os.path.realpath(path)) for path in keys):
            refuse(where, f"`{key}` would copy a key into the root")
        try:
            found = tree.read(Path(source))
        except OSError as error:
            refuse(where, f"`{key}` cannot copy {error.filename}: {error.strerror}")
        if not found or ("" in found) != is_file:
            refuse(where, f"`{key}` needs {'a file' if is_file else 'a folder of files'}: {source}")
        return found

    files = [read("context", path, True) for path in child.context]
    plugins = [read("plugins", path, False) for path in child.plugins]
    texts = []
    for path, file in zip(child.context, files, strict=True):
        try:
            texts.append(decode_text(file[""].data).replace("\r\n", "\n").strip())
        except InputError as error:
            refuse(where, f"`context` file {path}: {error}")
    digests = [Injected("context", tree.digest(file)) for file in files]
    digests += (Injected("plugin", tree.digest(plugin)) for plugin in plugins)
    return Material("\n\n".join(filter(None, texts)), plugins, digests)
