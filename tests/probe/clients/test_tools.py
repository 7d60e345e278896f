"""A tool list is whole or it is an error. The pages here are scripted."""

import asyncio
from types import SimpleNamespace

import pytest
from mcp import MCPError

from probe.clients import tools
from probe.clients.exchange import Exchange
from probe.clients.session import Broken

REFUSAL, SILENCE = {"error": {"code": -32602}}, {}


def page(cursor):
    return {"result": {"tools": [{"name": "read"}], "nextCursor": cursor}}


def names(*answers):
    """The SDK raises for every answer that has no result."""
    exchange, left = Exchange(), list(answers)

    async def list_tools(cursor):
        answer = exchange.answers["tools/list"] = left.pop(0)
        if "result" not in answer:
            raise MCPError(-32602, "no page")

    return asyncio.run(tools.list_names(SimpleNamespace(list_tools=list_tools), exchange))


@pytest.mark.parametrize("answers", [[REFUSAL], [page("a"), REFUSAL], [page(""), SILENCE]])
def test_only_a_refused_empty_cursor_ends_the_list(answers):
    with pytest.raises(MCPError):
        names(*answers)


def test_a_repeated_page_counts_unless_its_cursor_was_empty():
    assert names(page("a"), page("a"), page(None)) == ["read"] * 3


@pytest.mark.parametrize("answers", [[page(None) | REFUSAL], [page("a")] * tools.MAX_PAGES])
def test_an_invalid_or_endless_list_is_no_list(answers):
    with pytest.raises(Broken):
        names(*answers)
