"""An MCP server whose replies bend or break the protocol.

    unruly.py stdio|PORT [HABIT...]

The name of the called tool picks the reply. Habits pick the tool list, the framing and the end.
Each call adds a line to the file `calls`.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WHERE, *HABITS = sys.argv[1:]
sessions, postponed = [], []


def message(number, **fields):
    return {"jsonrpc": "2.0", "id": number, **fields}


def error(number, code=-32602):
    return message(number, error={"code": code, "message": "bad argument"})


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def listing(number, cursor):
    page = {"tools": [tool("read")]}
    if "no-list" in HABITS or ("refuses-cursor" in HABITS and cursor == ""):
        return error(number)
    if "second-page" in HABITS and cursor == "":
        return message(number, result={"tools": [tool("erase")]})
    if "empty-cursor" in HABITS:
        page["nextCursor"] = ""
    if "twice" in HABITS:
        page["tools"] *= 2
    if "many" in HABITS:
        page["tools"] += [tool(f"tool-{n}") for n in range(1000)]
    if "newer" in HABITS:  # The SDK drops a tool that wants a number in a header.
        page["tools"].append(tool("erase", n={"type": "number", "x-mcp-header": "N"}))
        page |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return message(number, result=page)


def called(name, number):
    with open("calls", "a") as calls:
        print(name, file=calls)
    text = {"surrogate": "ok \ud83d", "latin-1": "ok é", "long": "ok" * 9000}.get(name, "ok")
    good = message(number, result={"content": [{"type": "text", "text": text}]})
    notice = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
    if name == "slow":
        time.sleep(0.5)
    return {
        "batch": [notice, good],
        "latin-1": json.dumps(good, ensure_ascii=False),
        "text-id": good | {"id": str(number)},
        "error": error(number),
        "error-batch": [error(number)],
        "null-id": error(None, -32700),
        "no-id": {"jsonrpc": "2.0", "error": error(None)["error"]},
        "other-error": error(number + 100),
        "other-result": good | {"id": number + 100},
        "both": good | error(number),
        "bare": {"id": number, "result": good["result"]},
        "cut": json.dumps(good)[:-5],
        "indented": json.dumps(good, indent=1),
        "notice": notice,
    }.get(name, good)


def reply(request):
    method, number, params = request["method"], request["id"], request.get("params") or {}
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}}
    if method == "tools/call":
        answer = called(params["name"], number)
    elif method == "tools/list":
        answer = listing(number, params.get("cursor"))
    elif method == "initialize" and "newer" not in HABITS:
        answer = message(number, result=about | {"protocolVersion": "2025-03-26"})
    elif method == "server/discover" and "newer" in HABITS:
        fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        answer = message(number, result=about | fresh | {"supportedVersions": ["2026-07-28"]})
    else:
        answer = error(number, -32601)
    return answer if isinstance(answer, str) else json.dumps(answer)


def serve_stdio():
    sys.stdout.reconfigure(encoding="latin-1", line_buffering=True)
    print("a banner on stdout")
    print("a line on stderr", file=sys.stderr, flush=True)
    owed = []
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            while owed:  # As late as can be: the next request is already waiting.
                print(json.dumps(owed.pop()))
            unended = (request.get("params") or {}).get("name") == "unended"
            print(reply(request), end="" if unended else "\n", flush=True)
        elif "answers-notifications" in HABITS:
            owed.append(error(None, -32601))
    if "stays" in HABITS:
        time.sleep(600)
    if "sleeps" in HABITS:
        time.sleep(2)
    until = time.monotonic() + 7 * ("works" in HABITS)
    while time.monotonic() < until:
        pass


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number, session = request.get("id"), self.headers["Mcp-Session-Id"]
        name = (request.get("params") or {}).get("name")
        if number is None:
            return self.send(202, "")
        if request["method"] == "initialize":
            sessions.append(f"s{len(sessions)}")
            return self.send(200, reply(request), **{"Mcp-Session-Id": sessions[-1]})
        expired = session == "s0" and f"expires-at-{request['method']}" in HABITS
        if expired or name == "forgotten":
            return self.send(404, json.dumps(error(number)))
        if name in ("crash", "no-session"):
            return self.send(500 if name == "crash" else 400, json.dumps(error(None)))
        if name == "resumed":
            postponed.append(json.dumps(error(number)))
            return self.send(200, "id: 1\nretry: 10\ndata:\n\n", "text/event-stream")
        if name == "rejected":
            return self.send(400, json.dumps(error(number)))
        if "events" not in HABITS:
            return self.send(200, reply(request))
        lines = "".join(f"data: {line}\n" for line in reply(request).split("\n"))
        kind = "event: other\n" * (name == "other-event")
        self.send(200, f"{kind}{lines}\n", "text/event-stream")
        return time.sleep(600)  # The end of the stream must not be what ends the wait.

    def do_GET(self):
        if not (self.headers["Last-Event-ID"] == "1" and postponed):
            return self.send(405, "")
        return self.send(200, f"id: 2\ndata: {postponed.pop()}\n\n", "text/event-stream")

    def send(self, status, body, kind="application/json", **headers):
        self.send_response(status)
        if "blurts" in HABITS:
            headers["X-Debug"] = self.headers["Authorization"]
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode("latin-1"))

    def log_message(self, *_):
        pass


if WHERE == "stdio":
    serve_stdio()
else:
    server = ThreadingHTTPServer(("127.0.0.1", int(WHERE)), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
