"""Finds a turn's record by the nonce in its prompt, and checks its thread. It does no I/O."""

import secrets
from collections.abc import Collection, Sequence

from probe.agents.vendors.record import Transcript
from receipts.codes import Code


class Refused(Exception):
    """A rule of threads or of the relay was broken. `detail` is for the private report."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail


def fresh_nonce() -> str:
    return f"turn-{secrets.token_hex(16)}"


def with_nonce(prompt: str, nonce: str) -> str:
    return f"{prompt}\n\n[{nonce}: a marker for the record; ignore it]"


def locate(nonce: str, transcripts: Sequence[Transcript]) -> Transcript:
    """The one record that has the nonce in one user turn."""
    found = [record for record in transcripts for prompt in record.prompts if nonce in prompt]
    if not found:
        raise Refused(Code.NONCE_MISSING, f"none of {len(transcripts)} records holds the nonce")
    if len(found) > 1:
        places = ", ".join(sorted({str(record.path) for record in found}))
        raise Refused(Code.NONCE_AMBIGUOUS, f"{len(found)} user turns hold the nonce, in {places}")
    return found[0]


def confirm(
    record: Transcript, reported: str | None, earlier: str | None, others: Collection[str | None]
) -> str:
    """The thread's id, if the record, this turn's output and the earlier turns agree on it."""
    if record.thread is None or record.thread != reported:
        detail = f"the agent reported thread {reported}, but the nonce is in {record.thread}"
        raise Refused(Code.THREAD_CHANGED, detail)
    if record.thread in others:
        raise Refused(Code.THREAD_SHARED, f"another agent has thread {record.thread}")
    if earlier not in (None, record.thread):
        detail = f"the turn was to resume thread {earlier}, but ran in {record.thread}"
        raise Refused(Code.THREAD_CHANGED, detail)
    return record.thread
