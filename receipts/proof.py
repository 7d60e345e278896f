"""The parts of a receipt that a rehearsal or a live run adds."""

from receipts.fields import Count, Name, Record, Sha256


class ToolTelemetry(Record):
    tool: Name
    count: Count
    success_count: Count
    duration_ms: Count


class Oracle(Record):
    commitment: Sha256
    revealed: bool = False
    canonical_json: str | None = None
    salt_hex: Sha256 | None = None


class Live(Record):
    """What the two parties did, and when."""
