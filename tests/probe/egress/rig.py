"""Pieces of plans whose one step is a script that calls hosts."""

from tests.support.needs import SERVERS
from tests.support.plans import child, step, table

KEY, OTHER = "made-up-Key-0123456789abcdef", "made-up/Other+9876543210=zyx"
ENV = {"KEY": KEY, "OTHER": OTHER}
SECRETS = '[secrets.key]\nfrom_env = "KEY"\n[secrets.other]\nfrom_env = "OTHER"\n'
GIVEN = {"KEY": "{secret.key}", "OTHER": "{secret.other}"}
STAND_IN = child("mock", ["{python}", "-I", "-S", SERVERS / "api.py", "{port.mock}"])
TO = "http://127.0.0.1:{port.mock}"

PRELUDE = r"""
import base64, gzip, http.client, json, os, select, socket, ssl, sys, time, zlib
KEY, OTHER = os.environ.get("KEY", ""), os.environ.get("OTHER", "")
_context = []
def trusting():
    _context[:] = _context or [ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"])]
    _context[0].verify_flags |= ssl.VERIFY_X509_STRICT
    return _context[0]
def connection(host="api.test", secure=True):
    if secure:
        return http.client.HTTPSConnection(host, timeout=60, context=trusting())
    return http.client.HTTPConnection(host, timeout=60)
def ask(path="/", body=None, headers={}, host="api.test", method=None, secure=True, on=None):
    on = on or connection(host, secure)
    on.request(method or ("GET" if body is None else "POST"), path, body, headers)
    answer = on.getresponse()
    answer.data = answer.read()
    return answer
def seen(host="api.test"):
    return json.loads(ask("/seen", host=host).data)
def raw(host="api.test", port=80):
    return socket.create_connection((host, port), 60)
def rest(end):
    return end.makefile("rb").read()
def resolves(name):
    try:
        return socket.gethostbyname(name)
    except socket.gaierror:
        return None
def raises(kind, work):
    try:
        work()
    except kind:
        return True
"""


def script(code, name="s", **keys):
    return step(name=name, command=["{python}", "-I", "-c", PRELUDE + code], **keys)


def host(name="api", match="api.test", **keys):
    return table(f"[hosts.{name}]", match=match, **keys)


def run_with_secrets(world, tables, code, *flags, env=None):
    plan = SECRETS + tables + script(code, env=GIVEN)
    return world.run_plan(plan, *flags, env=ENV | (env or {}))


def use_of(outcome, name="api"):
    """The receipt's record of a table, without its name and what is zero or empty."""
    (use,) = (use for use in outcome.receipt["hosts"] if use["name"] == name)
    return {key: value for key, value in use.items() if value and key != "name"}


def counts(outcome, key="findings"):
    totals = {}
    for found in outcome.receipt.get(key, ()):
        totals[found["code"]] = totals.get(found["code"], 0) + found["count"]
    return totals
