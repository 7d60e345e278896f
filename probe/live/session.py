"""Takes the operator's steps of one live run in order, and keeps the receipt current."""

import base64
import binascii
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from probe.genesis.oracle import Truth
from probe.live.calls import CallLog
from probe.live.deliverable import Deliverable, parse
from probe.live.order import OutOfOrder, Stage, State
from probe.live.review import Assessment, assess
from receipts.errors import InputError
from receipts.fields import is_name, now
from receipts.model import Receipt
from receipts.proof import Client, Live


class Proceedings:
    def __init__(self, receipt: Receipt, holds_secret: Callable[[str], bool]) -> None:
        self.state = State(receipt.run_id)
        self.assessment: Assessment | None = None
        self._receipt = receipt
        self._live = receipt.live = Live()
        self._holds_secret = holds_secret
        self._calls = CallLog()
        self._endpoint: str | None = None
        self._truth: Truth | None = None
        self._deliverable: Deliverable | None = None

    def commit(self, truth: Truth, endpoint: str) -> None:
        self.state = self.state.commit()
        self._truth, self._endpoint = truth, endpoint
        self._receipt.oracle = truth.sealed()
        self._live.committed_at = now()
        self._live.outside_calls = self._calls.summary()

    def note_call(self, report: Mapping[str, Any]) -> None:
        """A call counts only between the commitment and the freeze."""
        if self.state.stage is Stage.COMMITTED:
            self._calls.note(report)
            self._live.outside_calls = self._calls.summary()

    def obey(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """The status after this step, or the state and an `error` if the step changed nothing."""
        try:
            match message:
                case {"step": "status"}:
                    pass
                case {"step": "freeze", "deliverable": str(encoded)}:
                    self._freeze(base64.b64decode(encoded.encode()))
                case {"step": "reveal", "code": str(typed)}:
                    self._reveal(typed)
                case {"step": "cleanup", "code": str(typed)}:
                    self.state = self.state.cleanup(typed)
                    self._live.cleanup_at = self._stamp(self._live.revealed_at)
                case {"step": "abort"}:
                    self.state = self.state.abort()
                case _:
                    raise OutOfOrder("this run does not know that step")
        except (OutOfOrder, InputError, binascii.Error) as refusal:
            return {"runId": self.state.run_id, "state": self.state.stage, "error": str(refusal)}
        return self.status()

    def status(self) -> dict[str, Any]:
        """The run's status. It is built from the receipt, so it cannot reveal the oracle early."""
        oracle = self._receipt.oracle
        review = self.assessment and {
            "passed": self.assessment.verdicts.passed,
            "verdicts": msgspec.to_builtins(self.assessment.verdicts),
            "reasons": self.assessment.reasons,
        }
        known = {
            "runId": self.state.run_id,
            "state": self.state.stage,
            "code": self.state.code,
            "endpoint": self._endpoint,
            "commitment": oracle and oracle.commitment,
            "outsideCalls": {calls.tool: calls.count for calls in self._live.outside_calls},
            "deliverableSha256": self._live.deliverable_sha256,
            "review": review,
            "canonicalJson": oracle and oracle.canonical_json,
            "saltHex": oracle and oracle.salt_hex,
        }
        return {key: value for key, value in known.items() if value}

    def _freeze(self, data: bytes) -> None:
        digest = hashlib.sha256(data).hexdigest()
        self.state, self._deliverable = self.state.freeze(digest), parse(data)
        self._live.frozen_at = self._stamp(self._live.committed_at)
        self._live.deliverable_sha256 = digest
        if self._calls.client:
            self._live.client = Client(*map(self._checked, self._calls.client))

    def _reveal(self, typed: str) -> None:
        self.state.require(Stage.FROZEN, "reveal")
        assert self._truth and self._deliverable and self._live.deliverable_sha256
        assessment = assess(self._deliverable, self._truth, self._calls)
        digest = assessment.sha256(self._live.deliverable_sha256)
        self.state = self.state.reveal(typed, digest, assessment.verdicts.passed)
        self.assessment = assessment
        self._receipt.oracle = self._truth.revealed()
        self._live.revealed_at = self._stamp(self._live.frozen_at)
        self._live.review = assessment.verdicts

    def _checked(self, text: object) -> str | None:
        """`text` if it is a plain name and no secret. A client might name itself by its bearer."""
        return (
            text
            if isinstance(text, str) and is_name(text) and not self._holds_secret(text)
            else None
        )

    @staticmethod
    def _stamp(previous: str | None) -> str:
        """The time now, but never before the previous step, in case the clock was set back."""
        return max(now(), previous or "")


def freeze_request(data: bytes) -> dict[str, str]:
    """The request to freeze. It carries bytes, not a path, so the run digests what was read."""
    return {"step": "freeze", "deliverable": base64.b64encode(data).decode()}
