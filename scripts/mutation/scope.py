"""Which modules are mutated, and why the others are not. In a pattern, `*` also matches `/`."""

import tomllib
from fnmatch import fnmatch
from pathlib import Path

PACKAGES = ("probe", "receipts", "children")

#: These come first, so they can take a module out of a package that is in scope.
LEFT_OUT = {
    "children/*": "it runs inside the root, where it is judged and does not judge",
    "probe/starter/*": "it drafts a plan, which is checked like any other when it runs",
    "probe/conformance/*": "it tests the product, and issues no receipt of its own",
    "probe/report/*": "it words a verdict that is already settled",
    "probe/runtime/console.py": "it only prints progress",
    "probe/*/wording.py": "it only words prompts",
    "probe/cli/conformance.py": "it tests the product, and issues no receipt of its own",
    "probe/cli/doctor.py": "it describes the machine; each run finds its level for itself",
    "probe/cli/init.py": "it drafts a plan, which is checked like any other when it runs",
    "probe/audit/render/*": "it words what an audit has already found",
    "probe/audit/proving.py": "it drafts a plan, which is checked like any other when it runs",
    "probe/audit/needs.py": "it drafts a plan, which is checked like any other when it runs",
    "receipts/render/*": "it displays a receipt that has been verified",
    "receipts/diff.py": "it displays receipts that have been verified",
}

#: The parts of `probe` that are in scope, besides its top-level modules and all of `receipts`.
IN_SCOPE = {
    *("agents", "cli", "clients", "control", "egress", "engine", "genesis", "kernel", "live"),
    *("observe", "plan", "root", "rules", "runtime", "sandbox", "secrets", "steps", "warden"),
    *("audit", "fetch", "suite", "workspace"),
}


def modules(top: Path) -> list[str]:
    paths = (path for package in PACKAGES for path in (top / package).rglob("*.py"))
    return sorted(str(path.relative_to(top)) for path in paths)


def why_left_out(file: str) -> str | None:
    return next((why for pattern, why in LEFT_OUT.items() if fnmatch(file, pattern)), None)


def in_scope(file: str) -> bool:
    package, *folders, _ = file.split("/")
    covered = package == "receipts" or not folders or folders[0] in IN_SCOPE
    return covered and not why_left_out(file)


def unplaced(top: Path) -> list[str]:
    """The modules that are neither in scope nor left out."""
    return [file for file in modules(top) if not in_scope(file) and not why_left_out(file)]


def equivalents() -> dict[str, str]:
    """The name of each mutant that accepts nothing more, with the reason."""
    return tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text())
