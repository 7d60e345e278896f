"""Makes the run's certificate authority, and a certificate from it for each name.

Both keys stay in the runner's memory. The root gets certificates alone.
"""

import base64
import hashlib
import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from probe.root import layout

#: Where Debian, Red Hat, SUSE and Alpine keep their roots, for a Python that was built elsewhere.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----"
_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
#: How many names keep their TLS settings at hand.
_CACHED = 128


class Authority:
    def __init__(
        self, run_id: str, seconds: float, on_hello: Callable[[ssl.SSLSocket, str], None]
    ) -> None:
        """It is valid for `seconds`. `on_hello` hears the name that each client asks for."""
        now = datetime.now(UTC)
        self._period = now - timedelta(minutes=5), now + timedelta(seconds=seconds)
        self._on_hello = on_hello
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._server_key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(f"genesis-probe run {run_id}")
        self.certificate = self._sign(
            self._name,
            self._key,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (_usage("key_cert_sign", "crl_sign"), True),
        )
        self.context_for = lru_cache(_CACHED)(self._context_for)

    @property
    def digest(self) -> str:
        """Of its public key, as Chromium's --ignore-certificate-errors-spki-list takes it."""
        info = forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo
        key = self._key.public_key().public_bytes(*info)
        return base64.b64encode(hashlib.sha256(key).digest()).decode()

    def install(self, root: str) -> None:
        """Write the files for `trust`. It follows no link: attesting children are running."""
        own = self.certificate.public_bytes(forms.Encoding.PEM)
        roots = [*_system_roots(), own]
        files = {
            layout.AUTHORITY: own,
            layout.BUNDLE: b"\n".join(roots),
            layout.JAVA_STORE: _java_store(roots),
        }
        folder = os.open(f"{root}/{layout.WIRES}", os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            for name, content in files.items():
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(name, flags, 0o444, dir_fd=folder), "wb") as file:
                    file.write(content)
        finally:
            os.close(folder)

    def _context_for(self, name: str) -> ssl.SSLContext:
        certificate = self._sign(
            _named(name[-64:]),
            self._server_key,
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (_usage("digital_signature"), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.SubjectAlternativeName([x509.DNSName(name)]), False),
        )
        pem = forms.Encoding.PEM
        key = self._server_key.private_bytes(pem, forms.PrivateFormat.PKCS8, forms.NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        context.sni_callback = self._hello
        # `ssl` takes a key from a path only. This file has none outside our own memory.
        with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(key + certificate.public_bytes(pem) + self.certificate.public_bytes(pem))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _hello(self, end: Any, name: str | None, _: object) -> None:
        if name:
            self._on_hello(end, name)

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> x509.Certificate:
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), *self._period
        )
        for extension, critical in (
            *extensions,
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        ):
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256())


def system_bundle() -> str | None:
    """The file with the roots that the operator trusts."""
    paths = (ssl.get_default_verify_paths().cafile, *_BUNDLES)
    return next((path for path in paths if path and os.path.isfile(path)), None)


def _system_roots() -> list[bytes]:
    """The certificates alone: an operator's own bundle may hold a key too."""
    path = system_bundle()
    return re.findall(_CERTIFICATE, Path(path).read_bytes()) if path else []


def _java_store(roots: list[bytes]) -> bytes:
    entries = []
    for number, pem in enumerate(roots):
        with suppress(ValueError):  # A few old roots break today's rules.
            certificate = x509.load_pem_x509_certificate(pem)
            entries.append(pkcs12.PKCS12Certificate(certificate, b"root-%d" % number))
    return pkcs12.serialize_java_truststore(entries, forms.NoEncryption())


def _named(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _usage(*granted: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{usage: usage in granted for usage in _USAGES})
