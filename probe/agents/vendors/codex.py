"""Configures Codex for a turn, and reads its `exec --json` output and its rollout files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from probe.agents.tools.paths import Access, FileUse
from probe.agents.tools.toolgate import REASON_LEAD
from probe.agents.vendors.adapter import HOOK_EVENTS, Setup, files_in, named
from probe.agents.vendors.record import Account, Row, ToolCall, Transcript, rows, text_of
from probe.plan import toml_text

PROGRAM = "codex"
PACKAGE = "@openai/codex"
TESTED = "0.177.3"
LOADS_PLUGINS = False
RESERVED: tuple[str, ...] = ("CODEX_*", "PROBE_*")
# The kernel shows these where Node can replace itself with the program, from 22.15 on.
LAUNCHER_SETS: tuple[str, ...] = ("CODEX_MANAGED_BY_", "CODEX_MANAGED_PACKAGE_ROOT")
MANAGED: tuple[str, ...] = ("/etc/codex",)
FILE_TOOLS: dict[str, Access] = {"view_image": "read", "apply_patch": "write"}
SCRATCH = r"(?!)"

_PROVIDER = "custody"
_FEATURES_OFF = (
    # These call home.
    *("apps", "plugins", "remote_plugin", "daemon_auto_start", "daemon_updates", "in_app_updates"),
    *("api_key_model_discovery", "unbounded_connection_retries", "image_generation"),
    *("tool_suggest", "skill_mcp_dependency_install"),
    # No hook sees what is typed into a terminal, goals and sleep prolong a turn, and a snapshot
    # writes the environment to disk.
    *("unified_exec_tty", "goals", "sleep_tool", "shell_snapshot"),
)
# No hook fires for these. `exec` and `wait` run a script whose own calls are gated one by one,
# and without a terminal `write_stdin` can only poll.
_UNGATED = {"exec", "wait", "write_stdin"}
_ACTIONS = {"CommandExecution", "McpToolCall", "FileChange", "ImageView", "WebSearch"}
_BLOCKED = ("Command blocked by PreToolUse hook", "Tool call blocked by PreToolUse hook")
_PATCH_PATH = re.compile(r"\*\*\* (?:(?:Add|Delete|Update) File|Move to): (.*)")
_PATCH_MARKS = ("*** Begin Patch", "*** End Patch", "*** End of File")
_REJECTED = ("unsupported ", "failed to parse function arguments", "apply_patch verification fail")


def personal(environ: Mapping[str, str]) -> list[str]:
    homes = ["~/.codex", environ.get("CODEX_HOME")]
    return files_in(homes, "auth.json", ".credentials.json", "config.toml", "AGENTS.md")


def spell(name: str) -> str:
    return name.replace("-", "_").replace(".", "_")


def files(setup: Setup) -> dict[str, bytes]:
    hook = {"type": "command", "command": setup.hook, "timeout": setup.hook_seconds}
    config: dict[str, Any] = {
        "model_provider": _PROVIDER,
        # Its own sandbox cannot start inside the confinement, which then takes its place.
        "sandbox_mode": "danger-full-access" if setup.confined else "workspace-write",
        "approval_policy": "never",
        "allow_login_shell": False,
        "check_for_update_on_startup": False,
        "cli_auth_credentials_store": "file",
        "mcp_oauth_credentials_store": "file",
        "project_doc_max_bytes": 0,
        "web_search": "disabled",
        "agents": {"enabled": False},
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "otel": dict.fromkeys(("exporter", "metrics_exporter", "trace_exporter"), "none"),
        "skills": {"include_instructions": False, "bundled": {"enabled": False}},
        "features": dict.fromkeys(_FEATURES_OFF, False),
        "hooks": {event: [{"hooks": [hook]}] for event in HOOK_EVENTS},
        "model_providers": {
            _PROVIDER: {
                "name": _PROVIDER,
                "base_url": f"{setup.provider.url}/v1",
                "env_key": "PROBE_PROVIDER_KEY",
                "wire_api": "responses",
            }
        },
        "mcp_servers": {
            name: {"url": server.url, "required": True, "default_tools_approval_mode": "approve"}
            | (
                {"http_headers": {"Authorization": f"Bearer {server.token}"}}
                if server.token
                else {}
            )
            for name, server in setup.servers.items()
        },
    }
    if setup.model:
        config["model"] = setup.model
    text = "".join(f"{key} = {toml_text.inline(value)}\n" for key, value in config.items())
    context = {"AGENTS.md": setup.context.encode()} if setup.context else {}
    return {"config.toml": text.encode()} | context


def environment(setup: Setup) -> dict[str, str]:
    return {"CODEX_HOME": str(setup.home), "PROBE_PROVIDER_KEY": setup.provider.token or ""}


def arguments(setup: Setup, thread: str | None) -> list[str]:
    # An untrusted hook is skipped in silence, and the only hook here is ours.
    flags = [
        "--json",
        "--strict-config",
        "--skip-git-repo-check",
        "--dangerously-bypass-hook-trust",
    ]
    # A thread goes back to the folder in its record, which a resumed relay no longer has.
    resume = ["--cd", str(setup.cwd), "resume", thread] if thread else []
    return ["exec", *flags, *resume, "-"]


def file_use(tool: str, arguments: Any) -> FileUse | None:
    if tool == "apply_patch":
        patch = arguments.get("command") if isinstance(arguments, dict) else None
        return FileUse("write", _patched(patch) if isinstance(patch, str) else None)
    return named("read", arguments, "path") if tool in FILE_TOOLS else None


def _patched(patch: str) -> list[str] | None:
    """The paths in a patch. Codex takes an indented header too, so what looks like one counts."""
    paths = []
    for line in patch.split("\n"):
        text = line.lstrip().rstrip(" \t\r")
        if header := _PATCH_PATH.fullmatch(text):
            paths.append(header[1])
        elif line.startswith("***") and text not in _PATCH_MARKS:
            return None
    return paths


def replies(row: Row) -> list[str]:
    match row:
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return [text]
    return []


def transcripts(home: Path) -> list[Transcript]:
    found = []
    for path in sorted(home.glob("sessions/**/*.jsonl")):
        thread, prompts = None, []
        for row in rows(path):
            match row:
                case {"type": "session_meta", "payload": {"id": str(identity)}}:
                    thread = thread or identity
                case {
                    "payload": {"type": "item_completed", "item": {"type": "UserMessage"} as item}
                }:
                    prompts.append(text_of(item["content"]))
        found.append(Transcript(path, thread, prompts))
    return found


def account(setup: Setup, output: Iterable[Row], record: Iterable[Row]) -> Account:
    result = Account()
    commands = set()
    for row in output:
        match row:
            case {"type": "thread.started", "thread_id": str(thread)}:
                result.thread = thread
            case {"item": {"type": "command_execution", "id": str(item)}}:
                commands.add(item)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                result.reply = text
            case {"type": "turn.completed"}:
                result.completed = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                result.completed, result.error = False, message
    result.shell_starts = len(commands)
    world: Row = {}
    turn: list[Row] = []
    for row in record:
        match row:
            case {"type": "session_meta", "payload": {"cli_version": str(version)}}:
                result.version = version
            case {"type": "turn_context", "payload": {"cwd": str(cwd)}}:
                result.cwd = cwd
            case {"type": "world_state", "payload": {"state": dict(state)}}:
                world |= state
            case {"payload": {"type": "task_started"}}:
                turn = []
            case {"type": "response_item" | "event_msg", "payload": dict(payload)}:
                turn.append(payload)
        match row:
            case {"payload": {"model_provider": str(provider)}}:
                result.own_credential = provider == _PROVIDER
    result.calls = _calls(turn)
    if world:
        _read_world(result, setup, world)
    return result


def _calls(turn: list[Row]) -> list[ToolCall]:
    tools: dict[str, str] = {}
    calls: dict[str, ToolCall] = {}
    for payload in turn:
        match payload:
            case {"type": "function_call" | "custom_tool_call", "call_id": call, "name": name}:
                space = payload.get("namespace") or "functions"
                tools[call] = name if space == "functions" else f"{space}__{name}"
            case {"type": "item_completed", "item": {"type": kind, "id": call}} if kind in _ACTIONS:
                calls[call] = ToolCall(call, tools.get(call, kind), "ran")
            case {"call_id": call, "output": output} if call not in calls:
                tool, text = tools.get(call, "unknown"), text_of(output)
                if text.startswith(_BLOCKED) or (tool in _UNGATED and _hook_failed(text)):
                    calls[call] = ToolCall(call, tool, "blocked")
                elif tool not in _UNGATED:
                    calls[call] = ToolCall(
                        call, tool, "rejected" if text.startswith(_REJECTED) else "ran"
                    )
    return list(calls.values())


def _hook_failed(script_output: str) -> bool:
    """Whether a script ended on a denial that did not come from the gate."""
    error = script_output.rpartition("\nScript error:\n")[2]
    return error.startswith(_BLOCKED) and not error.partition(": ")[2].startswith(REASON_LEAD)


def _read_world(result: Account, setup: Setup, world: Row) -> None:
    """Infer plugins and servers from what the model was told, as the rollout lists neither."""
    result.instructions = (world.get("agents_md") or {}).get("text") or ""
    told = {
        "an AGENTS.md": result.instructions.strip() not in ("", setup.context.strip()),
        "skills": (world.get("host_skills") or {}).get("body"),
        "apps": world.get("apps_instructions"),
        "managed instructions": world.get("managed_developer_instructions"),
    }
    result.ambient = [what for what, loaded in told.items() if loaded]
    if world.get("plugins_instructions"):
        result.plugins = {"a plugin that the record does not name"}
    if spaces := world.get("tools"):
        declared = {spell(name): name for name in setup.servers}
        names = [space.removeprefix("mcp__") for space in spaces if space.startswith("mcp__")]
        result.mcp_servers = {declared.get(name, name): True for name in names}
        result.mcp_servers_complete = False
