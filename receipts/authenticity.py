"""Names the outcomes of checking who issued a receipt. Soundness and status are separate."""

from enum import StrEnum


class Authenticity(StrEnum):
    VERIFIED = "verified"
    UNSIGNED = "unsigned"
    UNCHECKED = "unchecked"
    MISSING = "missing"
    DAMAGED = "damaged"
    FOREIGN = "foreign"
    STALE = "stale"
    RESAVED = "resaved"

    @property
    def failed(self) -> bool:
        """A key was given, and the receipt is not shown to come from it."""
        return self not in (self.VERIFIED, self.UNSIGNED, self.UNCHECKED)

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Authenticity.VERIFIED: "the given key signed exactly this file",
    Authenticity.UNSIGNED: "an unsigned receipt can be forged whole; trust it only as far as "
    "you trust the way it reached you",
    Authenticity.UNCHECKED: "an envelope lies beside it, but without --key PUB it counts as "
    "unsigned, and an unsigned receipt can be forged whole",
    Authenticity.MISSING: "there is no envelope (NAME.intoto.json) beside the receipt",
    Authenticity.DAMAGED: "the envelope is not a readable DSSE envelope for a receipt",
    Authenticity.FOREIGN: "the given key did not sign the envelope: another key did, or the "
    "envelope was changed",
    Authenticity.STALE: "the envelope is for other content: it is from another run, or the "
    "receipt was edited",
    Authenticity.RESAVED: "the content is what was signed, but the file was re-saved (BOM, "
    "encoding, line endings or indentation), which breaks the signature; get the original bytes",
}
