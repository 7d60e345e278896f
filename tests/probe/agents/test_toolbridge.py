"""The bridge between an agent's HTTP client and a child's session, with the SDK at both ends."""

import anyio
import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server

from probe.agents.tools.toolbridge import ToolBridge


async def list_tools(_, params):
    name, following = (params.cursor, None) if params and params.cursor else ("first", "second")
    tool = types.Tool(name=name, input_schema={"type": "object"})
    return types.ListToolsResult(tools=[tool], next_cursor=following)


async def call_tool(_, params):
    if params.name != "first":
        raise MCPError(-32042, "no such tool")
    text = types.TextContent(type="text", text="said")
    return types.CallToolResult(content=[text], structured_content=params.arguments, is_error=True)


class InProcess:
    """A session whose server runs in this process."""

    broken = False

    def use(self, work):
        async def ask():
            server = Server("notes", on_list_tools=list_tools, on_call_tool=call_tool)
            async with Client(server, cache=None) as client:
                try:
                    return await work(client)
                except MCPError as error:
                    return error

        if self.broken:
            raise ValueError("a payload")
        if isinstance(result := anyio.run(ask), MCPError):
            raise result
        return result


@pytest.fixture
def session():
    return InProcess()


@pytest.fixture
def bridge(session):
    made = ToolBridge("notes", session)
    yield made
    made.close()


def test_it_wants_its_token(bridge):
    def ping(token, method="POST"):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        url = bridge.endpoint.url
        return httpx2.request(method, url, json=body, headers=headers, trust_env=False).status_code

    token = bridge.endpoint.token
    assert [ping("wrong"), ping(token), ping(token, "GET")] == [401, 200, 405]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_pages_results_and_the_childs_own_errors_pass_through(bridge, session, mode):
    async def talk():
        headers = {"Authorization": f"Bearer {bridge.endpoint.token}"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
            transport = streamable_http_client(bridge.endpoint.url, http_client=http)
            async with Client(transport, mode=mode, cache=None) as client:
                first = await client.list_tools()
                second = await client.list_tools(cursor=first.next_cursor)
                assert [tool.name for tool in first.tools + second.tools] == ["first", "second"]
                result = await client.call_tool("first", {"a": 1})
                assert (result.content[0].text, result.structured_content) == ("said", {"a": 1})
                assert result.is_error
                with pytest.raises(MCPError, match="no such tool") as refusal:
                    await client.call_tool("other")
                assert refusal.value.error.code == -32042
                session.broken = True
                with pytest.raises(MCPError, match=r"^the child gave no valid reply$"):
                    await client.list_tools()

    anyio.run(talk)
