"""The parts of a receipt that a plan with agents or credential custody adds."""

from receipts.fields import Record


class Agents(Record):
    """Counts and verdicts only: no prompt, argument or thread id has a field."""
