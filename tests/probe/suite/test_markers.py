"""What each allowance of the marker covers, and which marker is suggested."""

from types import SimpleNamespace

import pytest

from probe.plan.binding import bind
from probe.plan.load import from_command
from probe.runtime.faults import Fault
from probe.suite import markers
from receipts.codes import Code
from receipts.errors import InputError

LOADED = from_command(["true"], {}, [], [], [])
RUN = SimpleNamespace(
    root="/no-root", loaded=LOADED, plan=LOADED.plan, scope=None, binding=bind(LOADED, "/none", [])
)
CHANGE = Fault(Code.FORBIDDEN_CHANGE, target="~/a/b")
WRITE = Fault(Code.OUTSIDE_WRITE, target="/none/a")
LOOKUP = Fault(Code.NETWORK_DENIED, target="api.example.test", operation="lookup")
NAMED = Fault(Code.NETWORK_DENIED, target="api.example.test:443")
ADDRESS = Fault(Code.NETWORK_DENIED, target="[2001:db8::1]:443")
LEFT, SIGNAL = Fault(Code.PROCESS_LEFT_BEHIND), Fault(Code.OUTSIDE_SIGNAL)
UNNAMED, SECRET = Fault(Code.FORBIDDEN_CHANGE), Fault(Code.SECRET_LEAK, target="/none/a")
ALL = [CHANGE, WRITE, LOOKUP, NAMED, ADDRESS, LEFT, SIGNAL, UNNAMED, SECRET]


@pytest.mark.parametrize(
    ("kind", "value", "excused"),
    [
        ("change", "~/a", [CHANGE]),
        ("change", "~/a/b/c", [CHANGE]),
        ("change", "/no-root/home/a", [CHANGE]),
        ("change", "~/a/bc", []),
        ("change", "/tmp/x", []),
        ("attempt", "/none/*", [WRITE]),
        ("attempt", "/none/b", []),
        ("attempt", "*.example.test", [LOOKUP, NAMED]),
        ("attempt", "api.example.test:80", [LOOKUP]),
        ("attempt", "other.test", []),
        ("attempt", "[2001:db8::1]:443", [ADDRESS]),
        ("attempt", "[2001:db8::1]:80", []),
        ("attempt", "*", [LOOKUP, ADDRESS]),
        ("linger", True, [LEFT]),
        ("signal", True, [SIGNAL]),
    ],
)
def test_an_allowance_excuses_only_what_it_names(kind, value, excused):
    grant = markers.grant(RUN, kind, value)
    assert (grant.kind, list(filter(grant.excuses, ALL))) == (kind, excused)


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        *((kind, True, "it takes") for kind in ("change", "attempt", "connect")),
        *((kind, "yes", "it takes") for kind in ("linger", "signal", "write")),
        ("change", "", "empty value"),
        ("attempt", "no such:thing", "must be"),
    ],
)
def test_a_wrong_allowance_is_refused(kind, value, said):
    with pytest.raises(InputError, match=said):
        markers.grant(RUN, kind, value)


def test_connect_takes_an_address_and_no_name():
    assert markers.connect_pattern(RUN, "localhost:80") == "localhost:80"
    with pytest.raises(InputError, match="whole run"):
        markers.connect_pattern(RUN, "api.example.test:443")


def test_the_suggested_marker_names_the_outermost_paths():
    inner = CHANGE._replace(target="~/a/b/c")
    assert markers.suggest([CHANGE, inner, WRITE, LOOKUP, LEFT, UNNAMED]) == (
        "@pytest.mark.genesis_probe_allow(change='~/a/b', "
        "attempt=['/none/a', 'api.example.test'], linger=True, reason=...)"
    )
    assert markers.suggest([UNNAMED, SECRET]) == ""
