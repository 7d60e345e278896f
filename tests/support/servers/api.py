"""An HTTP/1.1 API to put behind the gateway. As a program it takes its port."""

import base64
import gzip
import hashlib
import json
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = b"0123456789abcdef" * 65536
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Api(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address, tls=None):
        super().__init__(address, Handler)
        #: Each request's path and headers, and the last bytes of its body so far.
        self.seen, self.tls, self.connections = [], tls, 0

    def finish_request(self, request, client_address):
        self.connections += 1
        if not self.tls:
            return super().finish_request(request, client_address)
        with self.tls.wrap_socket(request, server_side=True) as secure:
            return super().finish_request(secure, client_address)

    def handle_error(self, request, client_address):
        pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        name, _, argument = self.path.rpartition("/")[2].partition("?")
        self.note = {"path": self.path, "headers": dict(self.headers), "tail": "", "whole": False}
        self.note["version"] = self.request_version
        if name not in ("seen", "small"):
            self.server.seen.append(self.note)
        getattr(self, f"get_{name}", self.describe)(argument)

    do_POST = do_HEAD = do_GET

    def body(self):
        chunked = self.headers["Transfer-Encoding"]
        left = 0 if chunked else int(self.headers["Content-Length"] or 0)
        while left or (chunked and (left := int(self.rfile.readline(), 16))):
            if not (piece := self.rfile.read1(min(left, len(BLOCK)))):
                raise EOFError
            left -= len(piece)
            self.note["tail"] = (self.note["tail"] + piece[-200:].decode("latin-1"))[-200:]
            yield piece
            if chunked and not left:
                self.rfile.readline()
        if chunked:
            self.rfile.readline()
        self.note["whole"] = True

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def answer(self, data, status=200, **headers):
        self.begin(status, Content_Length=len(data), **headers)
        if self.command != "HEAD":
            self.wfile.write(data)

    def describe(self, _):
        size = sum(map(len, self.body()))
        self.answer(json.dumps(self.note | {"size": size, "peer": self.client_address}).encode())

    def get_small(self, _):
        self.answer(b"ok")

    def get_seen(self, _):
        self.answer(json.dumps(self.server.seen).encode())

    def get_large(self, megabytes):
        self.begin(Content_Length=int(megabytes) * len(BLOCK))
        for _ in range(int(megabytes)):
            self.wfile.write(BLOCK)

    def get_echo(self, _):
        """Each piece of the body goes back as soon as it has come."""
        self.begin(Transfer_Encoding="chunked")
        for piece in self.body():
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    def get_reflect(self, how):
        """The request's Authorization, in a header and in the body."""
        given = self.headers["Authorization"]
        if how == "gzip":
            self.answer(gzip.compress(given.encode()), X_Given=given, Content_Encoding="gzip")
        elif how == "unframed":
            self.begin(X_Given=given, Connection="close")
            self.wfile.write(given.encode())
        else:
            self.answer(given.encode(), X_Given=given)

    def get_once(self, _):
        """It closes the connection, and does not say that it will."""
        self.answer(b"bye")
        self.wfile.flush()
        self.connection.shutdown(socket.SHUT_WR)
        self.note["whole"] = True
        self.close_connection = True

    def get_drop(self, _):
        self.close_connection = True

    def get_cut(self, _):
        self.begin(Content_Length=99)
        self.close_connection = True

    def get_early(self, _):
        self.answer(b"no room", 413, Connection="close")

    def get_garbage(self, _):
        self.wfile.write(b"this is no HTTP\r\n\r\n")

    def get_redirect(self, host):
        self.answer(b"", 302, Location=f"https://{host}/")

    def get_stall(self, _):
        try:
            self.rfile.read(1)
        finally:
            self.note["whole"] = True

    def get_socket(self, _):
        """A WebSocket that gives each short message back."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        accept = base64.b64encode(digest.digest()).decode()
        self.begin(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        self.wfile.flush()
        self.close_connection = True
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 0x7F)
            data = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(masked))
            self.note["tail"] += data.decode("latin-1")
            data = self.headers["Authorization"].encode() if data == b"key?" else data
            self.wfile.write(bytes([head[0], len(data)]) + data)
            self.wfile.flush()
            if head[0] == 0x88:
                return

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    Api(("127.0.0.1", int(sys.argv[1]))).serve_forever()
