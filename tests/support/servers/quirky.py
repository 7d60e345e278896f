"""An MCP server written by hand, with the habits that real ones have. Arguments pick them.

    quirky.py stdio|http older|newer [QUIRK...]

Over HTTP it binds PORT, or a free port, and demands TOKEN if that is set.
"""

import gzip
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRANSPORT, GENERATION, *QUIRKS = sys.argv[1:]
TOKEN, PLANTED = os.environ.get("TOKEN"), os.environ.get("PLANTED", "")
TOOLS = ["add", "echo", "fail", "reject"]
NOTICE = {"jsonrpc": "2.0", "method": "notifications/message"}


def text(value, **more):
    return {"result": {"content": [{"type": "text", "text": value}], **more}}


def call(name, arguments):
    if name == "crash":
        os._exit(7)
    if name == "hang":
        time.sleep(600)
    if name == "big":
        return text("x" * (arguments["megabytes"] << 20) + "end")
    if name == "add":
        total = {"sum": arguments["a"] + arguments["b"], "exact": True}
        return text("done", structuredContent=total)
    if name == "fail":
        return text("the disk is on fire", isError=True)
    if name == "reject":
        return {"error": {"code": -32000, "message": "not today"}}
    if name == "shapeless":
        return {"result": 5}
    if name == "resource":
        block = {"type": "resource", "resource": {"uri": "note://a", "text": "inner text"}}
        return {"result": {"content": [block]}}
    return text(PLANTED if "tells" in QUIRKS else arguments.get("text", ""))


def answer(method, params):
    capabilities, about = {"tools": {}}, {"name": "quirky", "version": "1"}
    if "rude" in QUIRKS:
        return {"error": {"code": -32603, "message": "go away"}}
    if method == "initialize" and GENERATION == "older":
        hello = {"protocolVersion": "2025-03-26", "capabilities": capabilities, "serverInfo": about}
        return {"result": hello | {"instructions": PLANTED if "greets" in QUIRKS else ""}}
    if method == "server/discover" and GENERATION == "newer":
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}}
    if method == "tools/list":
        at = int(params.get("cursor") or 0)
        tool = {"name": TOOLS[at % len(TOOLS)], "inputSchema": {"type": "object"}}
        tool["description"] = PLANTED if "describes" in QUIRKS else ""
        more = at + 1 < len(TOOLS) or "endless" in QUIRKS
        return {"result": {"tools": [tool], **({"nextCursor": str(at + 1)} if more else {})}}
    if method == "tools/call":
        return call(params["name"], params.get("arguments") or {})
    if "touchy" in QUIRKS:
        os._exit(9)
    return {"error": {"code": -32601, "message": "no such method"}}


def messages(request):
    """Unsolicited notifications, and then the reply."""
    reply = answer(request["method"], request.get("params") or {})
    if GENERATION == "newer" and isinstance(reply.get("result"), dict):
        reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    data = PLANTED if "notifies" in QUIRKS else "hello"
    notices = [NOTICE | {"params": {"level": "info", "data": data}}]
    notices *= 20_000 if "floods" in QUIRKS and request["method"] == "tools/call" else 1
    notices.append({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
    lines = [json.dumps(m) for m in (*notices, {"jsonrpc": "2.0", "id": request["id"]} | reply)]
    if "escapes" in QUIRKS:
        hidden = "".join(f"\\u{ord(c):04x}" for c in PLANTED)
        lines = [line.replace(json.dumps(PLANTED)[1:-1], hidden) for line in lines]
    return lines


def serve_stdio():
    print('Starting up...\r\n\r\n{"level": "info", "id": 1}\r\n[1]\r', flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request and "method" in request and "mute" not in QUIRKS:
            print("\r\n".join(messages(request)), end="\r\n", flush=True)
    open("goodbye", "w").close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given, method = self.headers.get("Authorization"), request.get("method")
        tool = (request.get("params") or {}).get("name")
        admitted = given == f"Bearer {TOKEN}" or not TOKEN
        admitted |= "any-bearer" in QUIRKS and given is not None
        admitted |= "guards-handshake" in QUIRKS and method != "initialize"
        if not admitted or tool == "forbidden":
            said = f"expected {TOKEN}" if "blurts" in QUIRKS else "no"
            error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32001, "message": said}}
            return self.send(401, "application/json", json.dumps(error))
        if tool == "page":
            return self.send(500, "text/html", f"<h1>Oops</h1>{PLANTED}")
        if tool == "moved":
            return self.send(307, "text/plain", "", Location=os.environ["ELSEWHERE"])
        if "id" not in request:
            return self.send(202, "text/plain", "")
        lines = messages(request)
        if "json" in QUIRKS:
            return self.send(200, "application/json", lines[-1])
        events = "".join(f"event: message\r\ndata: {line}\r\n\r\n" for line in lines)
        return self.send(200, "text/event-stream", f": hi\r\n\r\nid: 0\r\ndata:\r\n\r\n{events}")

    def do_GET(self):
        self.send(405, "text/plain", "")

    def send(self, status, kind, body, **headers):
        data = body.encode()
        if "gzip" in QUIRKS:
            data, headers["Content-Encoding"] = gzip.compress(data), "gzip"
        if "header" in QUIRKS:
            headers["X-Debug"] = TOKEN
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


if TRANSPORT == "stdio":
    serve_stdio()
else:
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 0))), Handler).serve_forever()
