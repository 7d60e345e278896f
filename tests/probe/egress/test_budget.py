"""A provider's budget: the vendors' usage fields, the proxy, and whole runs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from probe.egress.budget import Meter
from probe.egress.proxy import Proxy
from probe.plan.agent_keys import Budget
from receipts.agents import BudgetUse
from receipts.verify import problems
from tests.probe.agents.rig import VENDORS, agent, script, turn
from tests.probe.egress.test_proxy import KEY, ask, upstream  # noqa: F401
from tests.support.plans import child, python, step, table
from tests.support.world import eventually

CACHED = {"cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
START = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 4000, "output_tokens": 1, **CACHED}},
}
TEXT = {"type": "content_block_delta", "delta": {"text": '"usage": {"total_tokens": 0}'}}
DELTA = {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}}
CREATED = {"type": "response.created", "response": {"usage": None}}
OPENAI = {"input_tokens": 70, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 7}
COMPLETED = {"type": "response.completed", "response": {"usage": OPENAI | {"total_tokens": 77}}}
FAILED = {"type": "response.failed", "response": {"usage": None}}
CHAT = {"usage": {"prompt_tokens": 8, "completion_tokens": 1}}
TEN = {"usage": {"total_tokens": 10}}


def stream(*events, newline=b"\n"):
    lines = (event if isinstance(event, bytes) else orjson.dumps(event) for event in events)
    return b"".join(b"data: " + line + newline * 2 for line in lines)


def answering(body, status=200):
    """Bytes are a stream, which is sent in small pieces."""

    def respond(handler):
        streamed = isinstance(body, bytes)
        kind = "text/event-stream; charset=utf-8" if streamed else "application/json"
        handler.start(status, Content_Type=kind)
        data = body if streamed else orjson.dumps(body)
        for at in range(0, len(data), 7):
            handler.wfile.write(data[at : at + 7])

    return respond


@pytest.fixture
def metered(upstream):  # noqa: F811
    made = []

    def make(respond, **limits):
        made.append(proxy := Proxy(Meter(Budget(**limits), lambda: None)))
        proxy.open(lambda: upstream.url, KEY)
        proxy.upstream, upstream.respond = upstream, respond
        return proxy

    yield make
    for proxy in made:
        proxy.close()


def status(proxy, *arguments, **keys):
    with ask(proxy, *arguments, **keys) as response:
        response.read()
        return response.status


@pytest.mark.parametrize(
    ("body", "tokens"),
    [
        (stream(START, {"type": "ping"}, TEXT, DELTA, {"type": "message_stop"}), 4325),
        (stream(START, DELTA, newline=b"\r\n"), 4325),
        ({"type": "message", "usage": {"input_tokens": 1, "output_tokens": 2, **CACHED}}, 323),
        (stream(CREATED, COMPLETED), 77),
        ({"object": "response", "usage": OPENAI}, 77),
        (stream({"usage": None}, CHAT, b"[DONE]"), 9),
        (CHAT, 9),
        (stream(*({"usageMetadata": {"totalTokenCount": n}} for n in (3, 12))), 12),
        ([{"usageMetadata": {"totalTokenCount": n}} for n in (3, 12)], 12),
        (stream(CREATED, FAILED), 0),
        (stream(START, {"type": "error"}), 4321),
    ],
)
def test_tokens_are_read_from_each_vendors_fields(metered, body, tokens):
    proxy = metered(answering(body), tokens=10**6)
    assert ask(proxy).read() == (body if isinstance(body, bytes) else orjson.dumps(body))
    assert status(proxy) == 200
    assert proxy.meter.use == BudgetUse(None, 10**6, 2, 2 * tokens)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"usage": {"input_tokens": 5}},
        *({"usage": {"total_tokens": count}} for count in (-1, "9", True, None)),
        stream(START, TEXT),
        stream(START, TEXT, {"type": "error"}),
        stream(START, TEXT, {"type": "message_delta"}),
        stream(START, b"{", {"type": "error"}),
        stream(CREATED, {"type": "response.output_text.delta"}, FAILED),
        stream({"usage": None}, b"[DONE]"),
    ],
)
def test_unknown_usage_stops_a_token_budget_and_no_other(metered, body):
    proxy = metered(answering(body), tokens=10**6)
    assert [status(proxy), status(proxy)] == [200, 402]
    assert (proxy.meter.lost_count, proxy.meter.exceeded, proxy.refused) == (True, None, 1)
    proxy = metered(answering(body), requests=5)
    assert [status(proxy), status(proxy)] == [200, 200]
    eventually(lambda: proxy.meter.use.unmetered == 2)


def test_what_runs_no_model_costs_a_request_and_no_token(metered):
    proxy = metered(answering({"input_tokens": 5}), tokens=1)
    assert status(proxy, "/v1/messages/count_tokens?beta=true") == 200
    assert status(proxy, "/v1/models", method="GET", body=None) == 200
    proxy.upstream.respond = answering({"type": "error"}, 529)
    assert [status(proxy), status(proxy)] == [529, 529]
    proxy.upstream.shutdown()
    proxy.upstream.server_close()
    assert [status(proxy), status(proxy)] == [502, 502]
    assert proxy.meter.use == BudgetUse(None, 1, 6, 0)


def test_a_route_that_looks_free_is_charged_what_it_reports(metered):
    proxy = metered(answering(TEN), tokens=10)
    assert [status(proxy, "/v1/messages;/count_tokens"), status(proxy)] == [200, 402]


def test_an_upstream_that_hangs_up_may_have_charged(metered):
    proxy = metered(lambda handler: None, tokens=100)
    assert [status(proxy), status(proxy)] == [502, 402]


@pytest.mark.parametrize(("events", "unmetered"), [((START, TEXT), 1), ((START, DELTA), 0)])
def test_hanging_up_hides_nothing_and_is_fine_after_the_usage(metered, events, unmetered):
    def respond(handler):
        answering(stream(*events))(handler)
        handler.rfile.read(1)

    proxy = metered(respond, tokens=10**6)
    with ask(proxy) as response:
        response.read(len(stream(*events)))
        assert proxy.meter.use.tokens >= 4321
    proxy.upstream.respond = answering(TEN)
    assert (status(proxy), proxy.meter.use.unmetered) == (402 if unmetered else 200, unmetered)


@pytest.mark.parametrize(
    ("limits", "forwarded"), [({"requests": 3}, 3), ({"tokens": 30}, 3), ({"tokens": 31}, 4)]
)
def test_concurrent_requests_cannot_pass_the_budget_together(metered, limits, forwarded):
    proxy, together = metered(answering(TEN), **limits), threading.Barrier(16)

    def send(_):
        together.wait()
        return status(proxy)

    with ThreadPoolExecutor(16) as pool:
        statuses = sorted(pool.map(send, range(16)))
    assert statuses == [200] * forwarded + [402] * (16 - forwarded)
    assert (len(proxy.upstream.seen), proxy.meter.exceeded) == (forwarded, *limits)


def test_a_resumed_run_goes_on_from_the_earlier_totals(metered):
    proxy = metered(answering(TEN), requests=3, tokens=100)
    proxy.meter.carry_over(BudgetUse(3, 100, 2, 50, unmetered=1, unmetered_earlier=1))
    assert [status(proxy), status(proxy)] == [200, 402]
    assert proxy.meter.use == BudgetUse(3, 100, 3, 60, 0, 2)


def asking(times):
    code = """
import sys, urllib.request as web
for n in range(int(sys.argv[3])):
    web.urlopen(web.Request(sys.argv[1], b'{"input": "hi"}', {"x-api-key": sys.argv[2]})).read()
"""
    return step(command=python(code, "{proxy.model}/v1/responses", "{placeholder.model}", times))


def spent(outcome):
    use = outcome.receipt["agents"]["providers"][0]["budget"]
    return use["requests"], use["tokens"], use["unmetered"]


@pytest.mark.confined
def test_a_budget_that_is_met_exactly_passes_and_the_receipt_has_the_totals(world):
    plan = script([{"say": "Hi."}], budget={"requests": 2, "tokens": 200}) + asking("2")
    outcome = world.run_plan(plan)
    assert (outcome.status, spent(outcome)) == (0, (2, 200, 0)), outcome
    for text in (outcome.stderr, world.cli("receipts", "show").stdout):
        assert "2 of 2 requests and 200 of 200 tokens" in " ".join(text.split())
    for forged in ({"tokens": 201}, {"unmetered": 1}, {"requests": 3}, {"requests": 1}):
        receipt = world.receipt()
        receipt["agents"]["providers"][0]["budget"] |= forged
        assert "budget" in " ".join(problems(orjson.dumps(receipt)))


@pytest.mark.confined
def test_a_last_answer_that_passes_the_limit_fails_the_run(world):
    outcome = world.run_plan(script([{"say": "Hi."}], budget={"tokens": 199}) + asking("2"))
    assert (outcome.error, spent(outcome)) == (("BUDGET_EXCEEDED", "journey"), (2, 200, 0)), outcome
    assert "Raise `budget.tokens` of [providers.model]" in outcome.stderr


def test_an_empty_budget_is_refused(world):
    outcome = world.run_plan(script([{"say": "Hi."}], budget={}) + asking("1"))
    assert outcome.status == 2 and "would limit nothing" in outcome.stderr


def mock(code, **budget):
    """A provider whose upstream gives every request this status, and no usage."""
    server = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(int(sys.argv[2]))
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
    keys = {"upstream": "http://127.0.0.1:{port.mock}", "secret": "key", "budget": budget}
    mocked = child("mock", python(server, "{port.mock}", code))
    return "[secrets.key]\n" + table("[providers.model]", **keys) + mocked


@pytest.mark.confined
def test_unknown_usage_blocks_the_run(world):
    outcome = world.run_plan(mock("200", tokens=500) + asking("1"))
    assert (outcome.status, spent(outcome)) == (3, (1, 0, 1)), outcome
    assert "at least 0 of 500 tokens" in outcome.stderr


@pytest.mark.slow
@pytest.mark.confined
@pytest.mark.parametrize("vendor", VENDORS)
def test_an_agent_is_stopped_by_its_tokens_and_in_its_retries(world, vendor):
    moves = ["touch a", "touch b", "touch c", {"say": "Done."}]
    outcome = world.run_plan(script(moves, budget={"tokens": 200}) + agent(world, vendor) + turn())
    assert (outcome.codes, spent(outcome)) == ({"BUDGET_EXCEEDED"}, (2, 200, 0)), outcome
    outcome = world.run_plan(mock("500", requests=2) + agent(world, vendor) + turn())
    assert (outcome.codes, spent(outcome)) == ({"BUDGET_EXCEEDED"}, (2, 0, 0)), outcome
    assert (world.roots(), world.strays()) == ([], [])
