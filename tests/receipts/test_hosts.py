"""The receipt's record of hosts, and the claims that rest on it."""

import pytest

from receipts import account, claims
from receipts.model import as_json
from tests.receipts import samples as s
from tests.receipts.samples import examine

USE = {"name": "api", "mode": "replies", "requests": 2, "secrets": ["key"]}
UNREAD = {"code": "TRAFFIC_UNREAD", "phase": "journey", "child": None, "count": 1}
CONNECT = {"kind": "connect", "reason": "the database", "used": True}


def with_host(**keys):
    return s.success() | {"hosts": [USE | keys]}


def proven(content):
    examined = examine(content)
    assert examined.problems == []
    return [claim for claim, _ in account.proven(examined.receipt)]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (s.success() | {"hosts": [USE, USE]}, "listed twice"),
        (with_host(mode="sinkhole"), "does not go with `sinkhole`"),
        (with_host(mode="remote") | {"sinkhole": True}, "does not go with `sinkhole`"),
        (with_host(unmatched=2, failed=1), "more unanswered requests"),
        (with_host(unread=1), "was not read"),
        (with_host(unread=1) | {"allowances": [CONNECT | {"used": False}]}, "was not read"),
        *(
            (
                with_host(**{"requests": 0, "secrets": []} | sign) | {"level": "attested"},
                "no gateway",
            )
            for sign in ({"requests": 1}, {"secrets": ["key"]}, {"refused": 1}, {"unread": 1})
        ),
    ],
)
def test_a_record_that_cannot_be_true_is_unsound(content, problem):
    assert problem in " ".join(examine(content).problems)


def test_a_run_without_hosts_says_nothing_of_them():
    receipt = examine(s.success()).receipt
    assert not {"hosts", "sinkhole"} & as_json(receipt).keys()
    assert claims.SECRETS_BOUND.text not in proven(s.success())
    assert claims.BEYOND_THE_GATEWAY not in claims.limits_of(receipt)
    assert claims.BEYOND_THE_GATEWAY in claims.limits_of(examine(with_host()).receipt)


def test_the_claim_about_secrets_needs_all_traffic_to_have_been_read():
    text = claims.SECRETS_BOUND.text
    assert text in proven(with_host()) and text in proven(s.success() | {"sinkhole": True})
    assert text not in proven(with_host(unread=1) | {"warnings": [UNREAD]})
    narrowed = proven(with_host(unread=1) | {"allowances": [CONNECT]})
    assert text not in narrowed and f"{text}, beyond the allowances" in narrowed


@pytest.mark.parametrize(("upstream", "holds"), [("scripted", True), ("remote", False)])
def test_a_real_provider_withdraws_it(upstream, holds):
    agents = {"providers": [{"name": "p", "upstream": upstream, "forwarded": 1}], "children": []}
    assert (claims.SECRETS_BOUND.text in proven(with_host() | {"agents": agents})) == holds


def test_a_call_to_a_remote_host_changes_the_claim_about_the_network():
    about = {claims.NO_NETWORK.text, claims.ONLY_REMOTE_HOSTS.text}
    assert about & {*proven(with_host(mode="remote"))} == {claims.ONLY_REMOTE_HOSTS.text}
    for quiet in (with_host(), with_host(mode="remote", requests=0, secrets=[])):
        assert about & {*proven(quiet)} == {claims.NO_NETWORK.text}


def test_unread_traffic_to_a_remote_host_also_withdraws_the_claim_of_no_network():
    content = with_host(mode="remote", requests=0, secrets=[], unread=1) | {"warnings": [UNREAD]}
    assert claims.NO_NETWORK.text not in proven(content)


def test_a_real_provider_that_got_no_request_leaves_the_claim_about_secrets():
    agents = {"providers": [{"name": "p", "upstream": "remote", "refused": 1}], "children": []}
    assert claims.SECRETS_BOUND.text in proven(with_host() | {"agents": agents})
