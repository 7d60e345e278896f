"""Serves the static files of Neo's BigData example.

Usage: python -m children.web NEO_FOLDER PORT BRIDGE_PORT
"""

import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

import orjson

EXAMPLE = "examples/grid/bigData"
PAGE = f"/{EXAMPLE}/index.html"
#: All that the example needs of the package.
FOLDERS = ("src", EXAMPLE)
TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".json": "application/json",
    ".mjs": "text/javascript",
}
#: These stand in for Neo's theme build. The grid's size decides how many rows the tree has.
BUILT = {
    "resources/theme-map.json": b"{}",
    "dist/development/css/src/Global.css": (
        b".neo-grid-container{width:1280px;height:720px;overflow:hidden}"
        b".neo-grid-header-toolbar{display:flex;flex-direction:row;height:30px;overflow:hidden}"
    ),
}


class Site(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, neo: Path, port: int, bridge_port: int) -> None:
        self.neo = neo.resolve()
        config = orjson.loads((self.neo / EXAMPLE / "neo-config.json").read_bytes())
        config["neuralLinkUrl"] = f"ws://127.0.0.1:{bridge_port}"
        self.built = BUILT | {f"{EXAMPLE}/neo-config.json": orjson.dumps(config)}
        super().__init__(("127.0.0.1", port), Handler)

    def content(self, name: str) -> bytes | None:
        if name in self.built:
            return self.built[name]
        with suppress(OSError, ValueError, RuntimeError):
            file = (self.neo / name).resolve()
            if any(file.is_relative_to(self.neo / folder) for folder in FOLDERS):
                return file.read_bytes()
        return None


class Handler(BaseHTTPRequestHandler):
    server: Site
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self) -> None:
        name = unquote(self.path.partition("?")[0]).lstrip("/")
        ours = self.headers["Host"] == f"127.0.0.1:{self.server.server_address[1]}"
        body = self.server.content(name) if ours else None
        self.send_response_only(404 if body is None else 200)
        self.send_header("Content-Type", TYPES.get(Path(name).suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()


if __name__ == "__main__":
    if len(sys.argv) != 4 or not all(word.isdecimal() for word in sys.argv[2:]):
        raise SystemExit("usage: python -m children.web NEO_FOLDER PORT BRIDGE_PORT")
    try:
        site = Site(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    except (OSError, ValueError) as error:
        raise SystemExit(f"genesis-stack: the web server cannot start: {error}") from None
    print(f"http://127.0.0.1:{site.server_address[1]}{PAGE}", flush=True)
    with site, suppress(KeyboardInterrupt):
        site.serve_forever()
