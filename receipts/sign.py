"""Signs a receipt file and checks the signature: an in-toto Statement in a DSSE envelope."""

import base64
import hashlib
from typing import Any, Literal

import msgspec
import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from receipts import jsonio
from receipts.authenticity import Authenticity
from receipts.errors import InputError
from receipts.keys import key_id, load_private_key

__all__ = ["PAYLOAD_TYPE", "PREDICATE_TYPE", "authenticate", "envelope", "load_private_key"]

PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "urn:genesis-probe:receipt:1"
#: Each signature costs one pass over the payload, so their number is bounded.
MAX_SIGNATURES = 64


class _Signature(msgspec.Struct):
    sig: str


class _Envelope(msgspec.Struct, rename="camel"):
    payload_type: str
    payload: str
    signatures: list[_Signature]


class _Subject(msgspec.Struct):
    name: str
    digest: dict[str, str]


class _Statement(msgspec.Struct, rename="camel"):
    type: Literal["https://in-toto.io/Statement/v1"] = msgspec.field(name="_type")
    subject: list[_Subject]
    predicate_type: str
    predicate: dict[str, Any]


def envelope(receipt_bytes: bytes, file_name: str, key: Ed25519PrivateKey) -> bytes:
    """Sign exactly these bytes, which are saved as `file_name`."""
    receipt = orjson.loads(receipt_bytes)
    predicate = {name: receipt[name] for name in ("schema", "runId", "status", "plan")}
    # A file name need not be UTF-8, and JSON must be.
    name = file_name.encode(errors="replace").decode()
    statement = _Statement(
        type="https://in-toto.io/Statement/v1",
        subject=[_Subject(name, {"sha256": _sha256(receipt_bytes)})],
        predicate_type=PREDICATE_TYPE,
        predicate=predicate | {"contentSha256": _content_digest(receipt)},
    )
    payload = orjson.dumps(msgspec.to_builtins(statement))
    signature = key.sign(_signed_bytes(payload))
    sealed = {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [
            {"keyid": key_id(key.public_key()), "sig": base64.b64encode(signature).decode()}
        ],
    }
    return orjson.dumps(sealed, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def authenticate(
    receipt_bytes: bytes, content: object, envelope_bytes: bytes, key: Ed25519PublicKey
) -> Authenticity:
    """Whether `key` signed these bytes. `content` is their parsed form, which names a re-save."""
    try:
        text = jsonio.decode_text(envelope_bytes).encode()
        sealed = msgspec.convert(jsonio.loads(text), _Envelope)
        payload = _from_base64(sealed.payload)
        signatures = [_from_base64(each.sig) for each in sealed.signatures[:MAX_SIGNATURES]]
    except (InputError, ValueError):
        return Authenticity.DAMAGED
    if sealed.payload_type != PAYLOAD_TYPE:
        return Authenticity.DAMAGED
    if not any(_verifies(key, signature, payload) for signature in signatures):
        return Authenticity.FOREIGN
    try:
        statement = msgspec.convert(jsonio.loads(payload), _Statement)
    except (InputError, ValueError):
        return Authenticity.DAMAGED
    if statement.predicate_type != PREDICATE_TYPE:
        return Authenticity.DAMAGED
    if _sha256(receipt_bytes) in (subject.digest.get("sha256") for subject in statement.subject):
        return Authenticity.VERIFIED
    if statement.predicate.get("contentSha256") == _content_digest(content):
        return Authenticity.RESAVED
    return Authenticity.STALE


def _signed_bytes(payload: bytes) -> bytes:
    """The pre-authentication encoding of DSSE v1."""
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _verifies(key: Ed25519PublicKey, signature: bytes, payload: bytes) -> bool:
    try:
        key.verify(signature, _signed_bytes(payload))
    except InvalidSignature:
        return False
    return True


def _from_base64(text: str) -> bytes:
    """DSSE allows both alphabets."""
    standard = text.replace("-", "+").replace("_", "/")
    return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _content_digest(content: object) -> str:
    return _sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))
