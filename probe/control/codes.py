"""Makes the codes that acknowledge one text in one run. They prove attention, not identity."""

import hashlib

LENGTH = 8


def code_for(run_id: str, purpose: str, digest: str) -> str:
    return hashlib.sha256(f"{purpose}\n{run_id}\n{digest}".encode()).hexdigest()[:LENGTH]


def same_code(typed: str, code: str) -> bool:
    return typed.strip().lower() == code
