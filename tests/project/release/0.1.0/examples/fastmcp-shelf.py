"""The server of fastmcp.toml. It knows nothing of the probe."""

import os
import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from starlette.responses import JSONResponse

shelf = Path(os.environ["SHELF_FILE"])
tokens = {os.environ["SHELF_TOKEN"]: {"client_id": "reader"}}
server = FastMCP("shelf", auth=StaticTokenVerifier(tokens))


@server.tool
def shelve(title: str) -> dict[str, int]:
    if not title:
        raise ToolError("a book needs a title")
    with shelf.open("a") as file:
        print(title, file=file)
    return {"books": len(shelf.read_text().splitlines())}


@server.custom_route("/health", methods=["GET"])
async def health(_):
    return JSONResponse({"ok": True})


server.run("http", host="127.0.0.1", port=int(sys.argv[1]))
