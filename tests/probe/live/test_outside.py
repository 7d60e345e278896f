"""Outside parties that share no code with this project."""

import hashlib
import http.client
import re
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.probe.genesis.altered import BIGDATA_SHA256
from tests.support.needs import program, tool

pytestmark = pytest.mark.slow
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
)


def test_the_typescript_sdk_proves_the_real_bigdata_app(world, operator):
    token = operator.agree_on_a_bearer()
    operator.start("--app", "bigdata", "--neo", tool("neo"), "--timeout", "120")
    client = [program("node"), Path(__file__).with_name("outside.mjs"), tool("mcp-clients")]
    answered = world.finish(world.spawn([*client, operator.endpoint], {"BEARER": token}))
    assert answered.status == 0, answered
    operator.deliverable.write_text(answered.stdout)
    revealed = operator.reveal()
    assert hashlib.sha256(revealed["canonicalJson"].encode()).hexdigest() == BIGDATA_SHA256
    operator.step("cleanup", revealed["code"])
    outcome = operator.finish()
    assert (outcome.status, outcome.receipt["app"]) == (0, "bigdata"), outcome
    assert outcome.receipt["live"]["client"] == {"name": "typescript-outside", "version": "2.0.1"}


class AddBearer(BaseHTTPRequestHandler):
    """The suite cannot send a header. It also sends an Origin with its own valid Host, which this
    profile refuses; so that pair is translated, and any other reaches the server as it came."""

    def relay(self):
        own, upstream = f"127.0.0.1:{self.server.server_port}", self.server.upstream
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers["authorization"] = f"Bearer {self.server.token}"
        if headers["host"] == own:
            headers["host"] = upstream
        if headers.get("origin") == f"http://{own}":
            del headers["origin"]
        body = self.rfile.read(int(headers.get("content-length", 0)))
        with closing(http.client.HTTPConnection(upstream)) as connection:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            with suppress(OSError, http.client.IncompleteRead):
                while chunk := response.read1():
                    self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = relay


def test_the_conformance_scenarios_that_apply(world, operator):
    # The suite does not load on Node 20.
    suite = [tool("node22") / "bin/node", tool("mcp-clients") / "node_modules/.bin/conformance"]
    with ThreadingHTTPServer(("127.0.0.1", 0), AddBearer) as proxy:
        proxy.token = operator.agree_on_a_bearer()
        proxy.upstream = urlsplit(operator.start()["endpoint"]).netloc
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}/mcp"
        for name in SCENARIOS:
            result = world.finish(world.spawn([*suite, "server", "--url", url, "--scenario", name]))
            passed = re.search(r"Passed: ([1-9])/\1, 0 failed, 0 warnings", result.stdout)
            assert result.status == 0 and passed, result
        proxy.shutdown()
    operator.step("abort")
    assert operator.finish().codes == {"OPERATOR_ABORTED"}
