"""Reads requests and writes replies in the Messages API, which Claude Code speaks."""

from typing import Any

import orjson

from children.provider.script import INPUT_TOKENS, OUTPUT_TOKENS, Move, Request, text_of

_USAGE = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}


def read(body: dict[str, Any]) -> Request:
    prompt: list[str] = []
    for message in reversed(body["messages"]):
        if message["role"] == "assistant":
            break
        for block in [] if isinstance(message["content"], str) else message["content"]:
            if block["type"] == "tool_result":
                return Request(text_of(block.get("content")), block["tool_use_id"])
        if message["role"] == "user":
            prompt.insert(0, text_of(message["content"]))
    return Request("\n".join(prompt))


def whole(move: Move, body: dict[str, Any]) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "text", "text": move.say}
    if move.say is None:
        name, arguments = (
            (move.tool, move.input) if move.tool else ("Bash", {"command": move.shell})
        )
        block = {"type": "tool_use", "id": move.call_id, "name": name, "input": arguments}
    return {
        "id": f"msg_{move.call_id}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": [block],
        "stop_reason": "tool_use" if move.say is None else "end_turn",
        "stop_sequence": None,
        "usage": _USAGE,
    }


def events(move: Move, body: dict[str, Any]) -> list[dict[str, Any]]:
    message = whole(move, body)
    block = message["content"][0]
    if block["type"] == "text":
        start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        arguments = orjson.dumps(block["input"]).decode()
        start, delta = (
            block | {"input": {}},
            {"type": "input_json_delta", "partial_json": arguments},
        )
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": _USAGE},
        {"type": "message_stop"},
    ]
