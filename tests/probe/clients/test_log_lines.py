"""Telling a server's log lines from its broken replies."""

import json

import pytest

from probe.clients.stdio import _resembles_reply


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        (b"starting jsonrpc server", False),
        (b"INFO jsonrpc: listening", False),
        (b'protocol "jsonrpc" version 2.0', False),
        (b'{"jsonrpc": "2.0", "method": "ping"', False),
        (b"got {'jsonrpc': '2.0', 'id': 1, 'method': 'ping'}", False),
        (b'  "jsonrpc": "2.0",', True),
        (b'ready{"jsonrpc":"2.0","id":1,"result":{}}', True),
        (rb'"{\"jsonrpc\":\"2.0\",\"id\":1}"', True),
        (b"{'jsonrpc': '2.0', 'id': 1, 'result': {}}", True),
        (b"{ jsonrpc: '2.0', id: 1, result: {} }", True),
    ],
)
def test_only_a_line_with_the_jsonrpc_key_is_a_broken_reply(line, reply):
    assert _resembles_reply(line) == reply


@pytest.mark.parametrize(
    ("value", "reply"),
    [
        ({"id": 1, "result": {}}, True),
        ({"id": 1, "error": {}}, True),
        ({"error": "disk full"}, False),
        ({"id": 1, "level": "info", "result": "ok"}, False),
    ],
)
def test_other_json_is_a_broken_reply_only_if_it_has_just_a_replys_keys(value, reply):
    assert _resembles_reply(json.dumps(value).encode(), value) == reply
