"""Telling a server's log lines from its broken replies."""

import pytest

from probe.clients.stdio import _resembles_reply


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        (b"starting jsonrpc server", False),
        (b"INFO jsonrpc: listening", False),
        (b'protocol "jsonrpc" version 2.0', False),
        (b'{"jsonrpc": "2.0", "method": "ping"', False),
        (b'  "jsonrpc": "2.0",', True),
        (b'ready{"jsonrpc":"2.0","id":1,"result":{}}', True),
        (rb'"{\"jsonrpc\":\"2.0\",\"id\":1}"', True),
        (b"{'jsonrpc': '2.0', 'id': 1, 'result': {}}", True),
        (b"{ jsonrpc: '2.0', id: 1, result: {} }", True),
    ],
)
def test_only_a_line_with_the_jsonrpc_key_is_a_broken_reply(line, reply):
    assert _resembles_reply(line) == reply
