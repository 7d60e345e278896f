"""Serves a script on loopback: `python -m children.provider SCRIPT.json KEY_SHA256 [PORT]`.

It gets only the key's digest, so that it can demand the real key without that entering the root.
If there is a file `SCRIPT.used`, it keeps there the positions of the replies that have been given.
"""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

import orjson

from children.provider import messages, responses
from children.provider.script import Script, Unscripted

WIRES = {"/v1/responses": responses, "/v1/messages": messages}
MAX_BODY = 64 * 1024 * 1024


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(
        self, script: Script, key_sha256: str, port: int = 0, notes: Path | None = None
    ) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.key_sha256, self.lock = script, key_sha256, threading.Lock()
        self.notes = notes


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BODY:
            return self._refuse(411, "the request needs a Content-Length of at most 64 MiB")
        data = self.rfile.read(int(length))
        key = self.headers["X-Api-Key"] or self.headers.get("Authorization", "")[len("Bearer ") :]
        if hashlib.sha256(key.encode()).hexdigest() != self.server.key_sha256:
            return self._refuse(401, "this is not the real key")
        if (wire := WIRES.get(self.path.partition("?")[0])) is None:
            return self._refuse(404, f"the scripted provider serves only {' and '.join(WIRES)}")
        try:
            body = orjson.loads(data)
            with self.server.lock:
                move = self.server.script.answer(wire.read(body))
                if notes := self.server.notes:
                    notes.write_text("".join(f"{used}\n" for used in self.server.script.used))
        except Unscripted as error:
            return self._refuse(400, str(error))
        except (ValueError, LookupError, TypeError, AttributeError):
            return self._refuse(400, "the body is not a request of this wire")
        if not body.get("stream"):
            return self._send(200, "application/json", orjson.dumps(wire.whole(move, body)))
        stream = b"".join(
            b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event))
            for event in wire.events(move, body)
        )
        return self._send(200, "text/event-stream", stream)

    def _refuse(self, status: int, message: str) -> None:
        print(f"{status}: {message}", file=sys.stderr)
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self._send(status, "application/json", orjson.dumps(error))

    def _send(self, status: int, kind: str, data: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main(script: str, key_sha256: str, port: str = "0") -> None:
    notes = path if (path := Path(script).with_suffix(".used")).is_file() else None
    used = map(int, notes.read_text().split() if notes else ())
    replies = Script(orjson.loads(Path(script).read_bytes()), used)
    with Server(replies, key_sha256, int(port), notes) as server:
        print(f"listening on {server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
