import base64
import random

import pytest

from receipts.privacy import CREDENTIAL, HEADER, PATH, leaks, private_kind
from tests.receipts import samples as s
from tests.receipts.samples import changed, examine


def bearer(seed):
    return base64.urlsafe_b64encode(random.Random(seed).randbytes(32)).decode().rstrip("=")


PRIVATE = [
    ("/home/someone/.config", PATH),
    ("see /tmp/gp-1/db", PATH),
    ("~/notes", PATH),
    ("C:\\Users\\someone", PATH),
    (bearer(0), CREDENTIAL),
    ("Bearer abc12345", CREDENTIAL),
    ("bearer " + "x" * 30, CREDENTIAL),
    ("sk-" + "made1up" * 4, CREDENTIAL),
    ("ghp_" + "a" * 36, CREDENTIAL),
    ("-----BEGIN PRIVATE KEY-----", CREDENTIAL),
    ("Authorization: Basic abc", HEADER),
    ("cookie: id=1", HEADER),
    ("X-Api-Key: abc", HEADER),
]


@pytest.mark.parametrize(("text", "kind"), PRIVATE)
def test_private_text_makes_a_receipt_unsound_and_is_not_repeated(text, kind):
    problems = examine(changed(s.attested(), {"allowances.0.reason": text})).problems
    assert problems == [f"allowances[0].reason holds {kind}"]


@pytest.mark.parametrize(
    "text",
    [
        "the bearer authentication cache, and/or its lock",
        "bearer configuration is saved under {root}/work",
        "authorization: needed by the test server",
        "a cookie: harmless",
        "task-list-of-the-integration-suite",
        "getComponentTreeWithAllDescendantsAndConfig",
        "a_very_long_tool_name_with_many_words_in_it_v2",
        "getAllUsersByIdAndOrgNameForTheNewTeamList",
        "HTTP_PROXY_and_HTTPS_PROXY_and_NO_PROXY_env",
        "GET_db_PUT_fs_DEL_kv_SET_io_ADD_ui_RUN_js_v2",
        s.COMMITMENT,
        s.COMMITMENT.upper(),
        s.ORACLE,
    ],
)
def test_ordinary_text_raises_no_alarm(text):
    assert private_kind(text) is None


def test_nearly_every_generated_bearer_is_recognised_bare():
    assert sum(private_kind(bearer(seed)) == CREDENTIAL for seed in range(2000)) >= 1990


def test_short_words_without_vowels_are_no_identifier():
    assert private_kind("XkQzWbRtJmVpLdNfHgCsXqZwBrTjMvPlDnFhGcSxKz") == CREDENTIAL


def test_a_bearer_that_fits_a_checked_name_is_found():
    content = changed(s.success(), {"plan.name": bearer(1), "versions.programs": {bearer(2): "1"}})
    assert examine(content).problems == [
        f"plan.name holds {CREDENTIAL}",
        f"versions.programs.(a key) holds {CREDENTIAL}",
    ]


def test_private_text_is_reported_even_where_the_schema_already_fails():
    problems = examine(s.success() | {"debug": ["/srv/app"]}).problems
    assert f"debug[0] holds {PATH}" in problems


@pytest.mark.parametrize("extra", [{"headers": {"a": "b"}}, {"Authorization": "abc"}])
def test_a_header_is_known_by_its_key(extra):
    assert examine(s.original() | extra).problems == [f"{next(iter(extra))} holds {HEADER}"]


@pytest.mark.parametrize("key", ["two words", "\x1b[2J", "a" * 65])
def test_a_key_that_is_no_checked_name_is_not_repeated(key):
    assert list(leaks({key: "/srv/app"})) == [f"(a key) holds {PATH}"]
