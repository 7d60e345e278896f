"""A certificate authority for a test's own TLS servers, made with the `openssl` command."""

import ssl
import subprocess

_NEW = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-newkey", "ec"]
_NEW += ["-pkeyopt", "ec_paramgen_curve:P-256"]


class Authority:
    def __init__(self, folder, name="authority"):
        self._folder = folder
        self.file, self._key = self._make(name, "-addext", "keyUsage=keyCertSign")

    def server_files(self, host):
        """The certificate and key of a server."""
        names = ["-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(host, "-CA", self.file, "-CAkey", self._key, *names)

    def server_context(self, host):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.server_files(host))
        return context

    def _make(self, name, *options):
        files = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        words = ["-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1], *options]
        subprocess.run([*_NEW, *words], check=True, capture_output=True)
        return files
