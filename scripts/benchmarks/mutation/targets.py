"""Which functions are guards, and which tests must notice when one gives way."""

EVERYTHING = ()

#: Each file, with the functions that decide in it.
GUARDS: dict[str, tuple[str, ...]] = {
    "probe/gate.py": EVERYTHING,
    "probe/containment.py": EVERYTHING,
    "probe/observe/paths.py": EVERYTHING,
    "probe/observe/addresses.py": EVERYTHING,
    "probe/observe/noise.py": EVERYTHING,
    "probe/live/order.py": EVERYTHING,
    "probe/live/session.py": ("note_call", "obey", "_reveal"),
    "probe/control/codes.py": ("same_code",),
    "receipts/verdict.py": EVERYTHING,
    "receipts/jsonio.py": ("read_bytes", "loads", "_count_pairs"),
    "receipts/reading.py": ("original", "_from_events", "_claimed_receipt"),
    "receipts/verify.py": ("sound", "problems", "examine", "_content_faults"),
    "receipts/schema.py": ("convert", "_missing_keys", "_absent"),
    "receipts/consistency.py": EVERYTHING,
    "receipts/reveal.py": EVERYTHING,
    "receipts/proof.py": ("passed", "live_inconsistencies"),
    "receipts/agents.py": EVERYTHING,
    "receipts/original.py": ("contradictions", "_success_lacks"),
    "receipts/privacy.py": ("private_kind", "holds_credential", "leaks", "walk"),
    "receipts/evidence.py": ("mismatches", "_measure"),
    "receipts/sign.py": ("authenticate", "_verifies"),
    "receipts/authenticity.py": ("failed",),
    "receipts/policy/isolation.py": EVERYTHING,
    "receipts/policy/visible_proof.py": EVERYTHING,
    "probe/cli/receipts/verify_action.py": ("main",),
    "probe/cli/receipts/accept_action.py": EVERYTHING,
}

#: Changes that accept nothing more: the file, the old text and the new, with the reason.
EQUIVALENT = {
    ("receipts/jsonio.py", "'recursion' in error.msg", "False"): "it only words a refusal",
    ("probe/live/order.py", "self.code is None", "False"): "no typed code equals None",
    ("receipts/privacy.py", "_HARMLESS.fullmatch(text)", "False"): "it is only a shortcut",
}

TESTS = (
    "tests/probe/pure",
    *(f"tests/live/test_{name}.py" for name in ("order", "record", "session")),
    *(f"tests/receipts/test_{name}.py" for name in ("consistency", "evidence", "original")),
    *(f"tests/receipts/test_{name}.py" for name in ("policy", "privacy", "reading")),
    *(f"tests/receipts/test_{name}.py" for name in ("schema", "sign", "commands")),
)
