"""Lists a root for the receipt. Children choose the names in it, so only known ones show."""

from collections.abc import Collection

from probe.root.walk import Node
from receipts.model import MANIFEST_LIMIT, Entry, Manifest

#: Entries below this depth are counted, not listed, which bounds the size of a receipt.
MAX_DEPTH = 32


class Listing:
    def __init__(self, public_names: Collection[str]) -> None:
        self.manifest = Manifest(root_present=True)
        #: For the private report: the real path behind each listed one that has a `#N`.
        self.hidden: dict[str, str] = {}
        self._public = public_names
        self._aliases: dict[str, str] = {}

    def add(self, node: Node) -> None:
        if len(self.manifest.entries) >= MANIFEST_LIMIT or len(node.parents) >= MAX_DEPTH:
            self.manifest.omitted += 1
            return
        path = "/".join(map(self._shown, (*node.parents, node.name)))
        size = node.status().st_size if node.type == "file" else 0
        self.manifest.entries.append(Entry(path, node.type, size))
        if "#" in path:
            self.hidden[path] = node.path

    def public_path(self, path: str) -> str:
        """A path with a `#N` for each name that a child chose."""
        return "/".join(map(self._shown, path.split("/")))

    def _shown(self, name: str) -> str:
        if name in self._public:
            return name
        return self._aliases.setdefault(name, f"#{len(self._aliases) + 1}")
