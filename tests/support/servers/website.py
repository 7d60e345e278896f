"""A small HTTP server on PORT, or on a free port. It is unhealthy for its first requests."""

import gzip
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = os.environ.get("TOKEN", "")
unhealthy = [503, 503]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"method": self.command, "type": self.headers["Content-Type"], "sent": sent}
        seen |= {"mark": self.headers["X-Mark"], "warm": not unhealthy}
        status, headers, body = 200, {}, json.dumps(seen).encode()
        match self.path:
            case "/health":
                status = unhealthy.pop() if unhealthy else 200
            case "/private":
                status = (
                    200 if self.headers.get_all("Authorization") == [f"Bearer {TOKEN}"] else 401
                )
            case "/moved":
                status, headers = 302, {"Location": os.environ["ELSEWHERE"]}
            case "/body":
                body = TOKEN.encode()
            case "/cookie":
                headers = {"Set-Cookie": f"session={TOKEN}"}
            case "/gzip":
                body, headers = gzip.compress(TOKEN.encode()), {"Content-Encoding": "gzip"}
            case "/download":
                body = gzip.compress(TOKEN.encode() * 9)
            case "/damaged":
                body = gzip.compress(b"text")[:-8] + bytes(8)
            case "/escaped":
                body = b'["%s"]' % "".join(f"\\u{ord(c):04x}" for c in TOKEN).encode()
            case "/big":
                body = bytes(17 << 20)
            case "/hang":
                time.sleep(600)
            case "/crash":
                os._exit(7)
            case "/drop":
                return
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 0))), Handler).serve_forever()
