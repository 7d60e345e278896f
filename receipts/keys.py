"""Makes and loads Ed25519 keys as PEM files: PKCS #8 if private, SPKI if public."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from receipts import jsonio
from receipts.errors import InputError

_MAX_BYTES = 1 << 20
_ADVICE = "make a pair with `genesis-probe receipts keygen PREFIX`"


def generate(prefix: str) -> tuple[Path, Path]:
    """Write PREFIX.key and PREFIX.pub: both or neither, and never over an existing file."""
    key = Ed25519PrivateKey.generate()
    private, public = Path(f"{prefix}.key"), Path(f"{prefix}.pub")
    private_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    public_pem = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    made: list[Path] = []
    for path, pem, mode in ((private, private_pem, 0o600), (public, public_pem, 0o644)):
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                made.append(path)
                file.write(pem)
        except OSError as error:
            for ours in made:
                with suppress(OSError):
                    ours.unlink()
            raise InputError(
                f"cannot create {path}: {error.strerror}; choose another PREFIX"
            ) from None
    return private, public


def load_private_key(path: str | Path) -> Ed25519PrivateKey:
    pem = _read_pem(path)
    if b"PUBLIC KEY-----" in pem and b"PRIVATE KEY-----" not in pem:
        raise InputError(f"{path} is a public key; signing needs the .key file")
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise InputError(f"{path} has a passphrase, which is not supported; {_ADVICE}") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path} is not a PKCS #8 private key in PEM; {_ADVICE}") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key; {_ADVICE}")
    return key


def load_public_key(path: str | Path) -> Ed25519PublicKey:
    pem = _read_pem(path)
    if b"PRIVATE KEY-----" in pem:
        raise InputError(f"{path} is a private key; checking needs the .pub file")
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path} is not a public key in PEM; pass the signer's .pub") from None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 key; pass the signer's .pub")
    return key


def key_id(key: Ed25519PublicKey) -> str:
    """The SHA-256 of the key in SPKI DER form."""
    der = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(der).hexdigest()


def _read_pem(path: str | Path) -> bytes:
    data = jsonio.read_bytes(path, _MAX_BYTES)
    try:
        return jsonio.decode_text(data).encode()
    except InputError:
        raise InputError(f"{path} is not a key in PEM; {_ADVICE}") from None
