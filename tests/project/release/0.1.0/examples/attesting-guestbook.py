"""The server of attesting.toml. Outside a probe it runs as usual, with GUESTBOOK_TOKEN."""

import hmac
import json
import os
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from children.attest import attest

path = Path(os.environ.get("GUESTBOOK_DB") or Path.home() / ".local/state/guestbook/guests.sqlite")
probe = attest({"database": path})
token = probe.secrets.get("bearer") or os.environ["GUESTBOOK_TOKEN"]

path.parent.mkdir(parents=True, exist_ok=True)
database = sqlite3.connect(path, isolation_level=None)
database.execute("CREATE TABLE IF NOT EXISTS guests (name)")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        name = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        given = self.headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            self.send_error(401)
            return
        row = database.execute("INSERT INTO guests VALUES (?)", [name]).lastrowid
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"guests": row}).encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
probe.ready(server.server_port)
server.serve_forever()
