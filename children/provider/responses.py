"""Reads requests and writes replies in the Responses API, which Codex speaks."""

from typing import Any

import orjson

from children.provider.script import INPUT_TOKENS, OUTPUT_TOKENS, Move, Request, text_of

_USAGE = {
    "input_tokens": INPUT_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def read(body: dict[str, Any]) -> Request:
    if isinstance(body["input"], str):
        return Request(body["input"])
    prompt: list[str] = []
    for item in reversed(body["input"]):
        if item.get("type", "").endswith("_call_output"):
            return Request(text_of(item["output"]), item["call_id"])
        if item.get("role") == "assistant":
            break
        if item.get("role") == "user":
            prompt.insert(0, text_of(item["content"]))
    return Request("\n".join(prompt))


def whole(move: Move, body: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": f"resp_{move.call_id}",
        "object": "response",
        "status": "completed",
        "model": body.get("model"),
        "output": [_item(move)],
        "usage": _USAGE,
    }


def events(move: Move, body: dict[str, Any]) -> list[dict[str, Any]]:
    response = whole(move, body)
    return [
        {
            "type": "response.created",
            "response": response | {"status": "in_progress", "output": [], "usage": None},
        },
        {"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]},
        {"type": "response.completed", "response": response},
    ]


def _item(move: Move) -> dict[str, Any]:
    if move.say is not None:
        content = [{"type": "output_text", "text": move.say}]
        return {"type": "message", "role": "assistant", "content": content}
    name, arguments = (
        (move.tool, move.input) if move.tool else ("exec_command", {"cmd": move.shell})
    )
    call = {"type": "function_call", "call_id": move.call_id, "name": name}
    if name.startswith("mcp__"):
        call["namespace"], _, call["name"] = name.replace("-", "_").rpartition("__")
    elif list(arguments) == ["raw"]:
        return call | {"type": "custom_tool_call", "input": arguments["raw"]}
    return call | {"arguments": orjson.dumps(arguments).decode()}
