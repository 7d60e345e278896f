"""Defines the profile `local-readonly-probe`: three tools, their arguments, a tree's outline."""

from typing import Any

import orjson

APP_NAME = "Neo.examples.grid.bigData"
TREE_ARGUMENTS = {"depth": 2, "lean": True}

DESCRIPTIONS = {
    "healthcheck": "Report whether the server can reach the bridge, and how many apps it has.",
    "get_worker_topology": "List the App Workers that are connected to the bridge.",
    "get_component_tree": "Read the component tree of one App Worker.",
}
#: Each tool's optional arguments, with their type and meaning.
ARGUMENTS: dict[str, dict[str, tuple[type, str]]] = {
    "healthcheck": {},
    "get_worker_topology": {},
    "get_component_tree": {
        "sessionId": (str, "A row's appWorkerId. It may be left out while there is one worker."),
        "depth": (int, "Levels to return: 1 is the root alone, and 0 or -1 is all of them."),
        "lean": (bool, "Return only className, id and items. The default is true."),
        "rootId": (str, "The id of the component to start from."),
    },
}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


def input_schema(tool: str) -> dict[str, Any]:
    properties = {
        name: {"type": _JSON_TYPES[kind], "description": meaning}
        for name, (kind, meaning) in ARGUMENTS[tool].items()
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def refusal(tool: object, arguments: object) -> str | None:
    """Why this call is outside the profile, if it is."""
    if not isinstance(tool, str) or tool not in ARGUMENTS:
        return f"Unknown tool. The profile has {', '.join(ARGUMENTS)}."
    if not isinstance(arguments, dict):
        return "The arguments must be an object."
    known = ARGUMENTS[tool]
    for name, value in arguments.items():
        if name not in known:
            return f"Unknown argument. {tool} takes {', '.join(known) or 'none'}."
        if type(value) is not known[name][0]:
            return f"{name} must be of type {_JSON_TYPES[known[name][0]]}."
    if not -1 <= arguments.get("depth", 0) < 2**31:
        return "depth must be -1, 0 or a number of levels."
    return None


def outline(tree: object) -> list[str] | None:
    """The class of a tree's root, then that of each of its `items`. None if it is no tree."""
    if not isinstance(tree, dict) or not isinstance(items := tree.get("items", []), list):
        return None
    found = [node.get("className") if isinstance(node, dict) else None for node in [tree, *items]]
    names = [name for name in found if isinstance(name, str)]
    return names if len(names) == len(found) else None


def canonical(names: list[str]) -> str:
    """An outline as the oracle's text. The outside party relies on this very key order."""
    children = [{"index": index, "className": name} for index, name in enumerate(names[1:])]
    return orjson.dumps({"rootClass": names[0], "directChildren": children}).decode()
