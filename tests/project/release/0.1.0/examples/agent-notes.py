"""An MCP server with one tool, behind a bearer, for the agent examples. Usage: PORT."""

import hmac
import os
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("notes")


@server.tool()
def add(text: str) -> str:
    """Save a note."""
    with open("notes.txt", "a") as notes:
        print(text, file=notes)
    return "saved"


mcp = server.streamable_http_app()


async def app(scope, receive, send):
    given = dict(scope.get("headers", ())).get(b"authorization", b"")
    known = hmac.compare_digest(given, f"Bearer {os.environ['NOTES_TOKEN']}".encode())
    await (mcp if known or scope["type"] == "lifespan" else Response(None, 401))(
        scope, receive, send
    )


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
