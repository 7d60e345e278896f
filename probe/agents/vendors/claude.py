"""Configures Claude Code for a turn, and reads its output stream and its transcripts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from probe.agents.tools.paths import Access, FileUse
from probe.agents.vendors.adapter import HOOK_EVENTS, Setup, files_in, named
from probe.agents.vendors.record import Account, Row, ToolCall, Transcript, rows, text_of

PROGRAM = "claude"
PACKAGE = "@anthropic-ai/claude-code"
TESTED = "2.1.358"
LOADS_PLUGINS = True
_SWITCHED_OFF = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    # `@path` in a prompt would read the file with no tool call, and so past the gate.
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
RESERVED: tuple[str, ...] = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR"),
    *("CLAUDE_CODE_OAUTH_*", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
    *("CLAUDE_CODE_USE_FOUNDRY", "ENABLE_TOOL_SEARCH", "PROBE_*", *_SWITCHED_OFF),
)
LAUNCHER_SETS: tuple[str, ...] = ()
MANAGED: tuple[str, ...] = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
FILE_TOOLS: dict[str, Access] = {
    **dict.fromkeys(("Read", "Glob", "Grep"), "read"),
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "write"),
}
SCRATCH = r"(/tmp/claude-(\d+|[0-9a-f]+-cwd)|\{root\}/run/cc-socks|~/\.cache/claude-cli-\w+)(/.*)?"

# Not the names that it looks for by itself: these are loaded only because a flag names them.
_SETTINGS, _SERVERS, _CONTEXT = "probe-settings.json", "probe-mcp.json", "probe-context.md"


def personal(environ: Mapping[str, str]) -> list[str]:
    moved = environ.get("CLAUDE_CONFIG_DIR")
    profiles = files_in(["~/.config", environ.get("XDG_CONFIG_HOME")], "anthropic")
    tokens = ("CLAUDE_CODE_HOST_CREDS_FILE", "ANTHROPIC_IDENTITY_TOKEN_FILE")
    return [
        *files_in(["~", moved], ".claude.json"),
        *files_in(["~/.claude", moved], ".credentials.json", "settings.json", "CLAUDE.md"),
        *files_in([environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR")], ".credentials.json"),
        *files_in([*profiles, environ.get("ANTHROPIC_CONFIG_DIR")], "configs", "credentials"),
        *filter(None, map(environ.get, tokens)),
    ]


def spell(name: str) -> str:
    return name.replace(".", "_")


def files(setup: Setup) -> dict[str, bytes]:
    hook = {"type": "command", "command": setup.hook, "timeout": setup.hook_seconds}
    settings = {"hooks": {event: [{"hooks": [hook]}] for event in HOOK_EVENTS}}
    servers = {
        name: {
            "type": "http",
            "url": server.url,
            "headers": {"Authorization": f"Bearer {server.token}"} if server.token else {},
        }
        for name, server in setup.servers.items()
    }
    context = {_CONTEXT: setup.context.encode()} if setup.context else {}
    return {
        _SETTINGS: orjson.dumps(settings),
        _SERVERS: orjson.dumps({"mcpServers": servers}),
    } | context


def environment(setup: Setup) -> dict[str, str]:
    return dict.fromkeys(_SWITCHED_OFF, "1") | {
        "CLAUDE_CONFIG_DIR": str(setup.home),
        "ANTHROPIC_BASE_URL": setup.provider.url,
        "ANTHROPIC_API_KEY": setup.provider.token or "",
        # Otherwise an allowed tool may be hidden behind ToolSearch, which the plan did not allow.
        "ENABLE_TOOL_SEARCH": "false",
    }


def arguments(setup: Setup, thread: str | None) -> list[str]:
    words = [
        *("--print", "--output-format", "stream-json", "--verbose", "--include-hook-events"),
        *("--setting-sources", "", "--settings", str(setup.home / _SETTINGS)),
        *("--strict-mcp-config", "--mcp-config", str(setup.home / _SERVERS)),
        # When the hook dies, only calls that need no permission still go ahead.
        *("--permission-mode", "dontAsk"),
    ]
    words += (f"--plugin-dir={plugin}" for plugin in setup.plugins)
    options = {
        "--append-system-prompt-file": setup.context and setup.home / _CONTEXT,
        "--model": setup.model,
        "--resume": thread,
    }
    return words + [f"{flag}={value}" for flag, value in options.items() if value]


def file_use(tool: str, arguments: Any) -> FileUse | None:
    if tool not in FILE_TOOLS:
        return None
    if tool in ("Glob", "Grep"):  # Other versions have these. A search may reach any file.
        return FileUse("read", None)
    # The hook gets the path with `~` and `..` already worked out.
    key = "notebook_path" if tool == "NotebookEdit" else "file_path"
    return named(FILE_TOOLS[tool], arguments, key)


def replies(row: Row) -> list[str]:
    match row:
        case {"type": "assistant", "message": {"content": list(blocks)}}:
            texts = (block.get("text") for block in blocks if isinstance(block, dict))
            return [text for text in texts if isinstance(text, str)]
    return []


def transcripts(home: Path) -> list[Transcript]:
    found = []
    for path in sorted(home.glob("projects/*/*.jsonl")):
        turns = [row for row in rows(path) if _is_prompt(row)]
        thread = turns[-1].get("sessionId") if turns else None
        found.append(Transcript(path, thread, [text_of(t["message"]["content"]) for t in turns]))
    return found


def _is_prompt(row: Row) -> bool:
    """Whether it is a real prompt. Tool results, summaries and subagent tasks look alike."""
    made = any(row.get(flag) for flag in ("isSidechain", "isMeta", "isCompactSummary"))
    return row.get("type") == "user" and not made and "toolUseResult" not in row


def account(setup: Setup, output: Iterable[Row], record: Iterable[Row]) -> Account:
    result = Account()
    calls: dict[str, ToolCall] = {}
    answered, unchecked = set(), set()
    # Tools that the provider runs itself (`server_tool_use`, `mcp_tool_use`) pass no hook.
    hosted: dict[str, str] = {}
    for row in output:
        match row:
            case {"type": "system", "subtype": "init"}:
                _read_init(result, row)
            case {"type": "system", "hook_no_verdict": {"tool_use_id": str(call)}}:
                unchecked.add(call)
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                uses = (block for block in blocks if block["type"] == "tool_use")
                calls |= {use["id"]: ToolCall(use["id"], use["name"], "ran") for use in uses}
                hosted |= {b["id"]: b["name"] for b in blocks if b["type"].endswith("_tool_use")}
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in (block for block in blocks if block["type"] == "tool_result"):
                    call = block["tool_use_id"]
                    answered.add(call)
                    asked = calls.get(call, ToolCall(call, "unknown", "ran"))
                    calls[call] = _settle(asked, block, row, call in unchecked)
            case {"type": "result"}:
                # An interrupted turn exits with 0 as well.
                result.completed = row.get("subtype") == "success" and row.get("is_error") is False
                text = str(row.get("result") or row.get("errors") or "")
                result.reply, result.error = (text, "") if result.completed else ("", text)
    result.calls = [call for call in calls.values() if result.completed or call.id in answered]
    result.calls += (ToolCall(call, tool, "ran") for call, tool in hosted.items())
    for row in record:
        if result.ambient is None:
            result.ambient = []
        match row.get("attachment"):
            case {"type": "prompt_snapshot", "systemPrompt": list(parts)}:
                result.instructions = "\n".join(parts)
            case {"type": "instructions", "files": list(loaded)}:
                result.ambient += (file["path"] for file in loaded)
            case {"type": "nested_memory", "path": str(path)}:
                result.ambient.append(path)
    return result


def _settle(call: ToolCall, block: Row, row: Row, unchecked: bool) -> ToolCall:
    meta: Row = next((m for m in row.get("tool_result_meta", []) if m["id"] == call.id), {})
    if meta.get("refused_by") == "hook" or (unchecked and meta.get("non_execution_kind")):
        return replace(call, outcome="blocked")
    # Arguments are validated before any hook or permission is asked.
    invalid = block.get("is_error") and text_of(block["content"]).startswith("<tool_use_error>")
    if meta.get("non_execution_kind") or (invalid and "permission_decision" not in meta):
        return replace(call, outcome="rejected")
    return call


def _read_init(result: Account, init: Row) -> None:
    result.thread = init.get("session_id")
    result.version = init.get("claude_code_version")
    # A later `init` of the same turn gives the folder that its shell has moved to.
    result.cwd = result.cwd or init.get("cwd")
    result.output_style = init.get("output_style")
    if "apiKeySource" in init:
        result.own_credential = init["apiKeySource"] == "ANTHROPIC_API_KEY"
    if "plugins" in init:
        result.plugins = {plugin["path"] for plugin in init["plugins"]} - {"builtin"}
    if "mcp_servers" in init:
        result.mcp_servers = {s["name"]: s["status"] == "connected" for s in init["mcp_servers"]}
