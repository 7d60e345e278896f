"""Accepts an automated terminal-agent turn that was visible and interruptible in the same TUI.

The fixture format and the decisions are those of LoopX (huangruiteng/loopx).
"""

import re
from collections.abc import Iterator

from receipts import privacy
from receipts.policy import Decision
from receipts.reading import JsonObject

SAME_TUI = "same_tui_visible_attach"
SURFACES = ("visible_resume_prompt", "remote_control_visible_prompt", SAME_TUI)
MAX_LABEL = 200

_SHARED_RULES = {
    "idle_guard.no_active_human_typing": True,
    "idle_guard.no_running_turn": True,
    "idle_guard.checked_before_prompt": True,
    "turn_visibility.visible_to_user": True,
    "interruptibility.user_can_interrupt": True,
    "interruptibility.manual_takeover_available": True,
    "boundary.reads_raw_transcripts": False,
    "boundary.reads_session_files": False,
    "boundary.reads_credentials": False,
    "boundary.mutates_hidden_session_state": False,
}
PROOF_RULES = _SHARED_RULES | {
    "user_opt_in": True,
    "quota_guard.passed": True,
    "turn_visibility.prompt_public_safe": True,
    "writeback.compact_evidence_planned": True,
    "boundary.spends_quota_before_writeback": False,
}
IDLE_RULES = _SHARED_RULES | {"boundary.reads_stdout_stderr": False}

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LOCAL_ID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: By the end of a key's name, in snake case: what any value but a flag would give away.
_PRIVATE_KEYS = {
    r"(session|thread|conversation|turn|process|user|machine)_?ids?|pids?|tty|hostname": (
        "a local id"
    ),
    r"token|secret|password|credentials?|api_?key|authorization|bearer|cookie": "a credential",
    r"stdout|stderr|output|transcripts?": "command output",
}


def decide(proof: JsonObject, idle: JsonObject | None) -> Decision:
    proof_unmet = list(_unmet("proof", proof, PROOF_RULES))
    if idle is None:
        idle_unmet = ["idle: runtime idle evidence is needed; pass idle=FILE"]
    else:
        idle_unmet = list(_unmet("idle", idle, IDLE_RULES))
        if idle.get("observed_surface") != proof.get("observed_surface"):
            idle_unmet.append("idle: observed_surface must be the same as the proof's")
    if proof_unmet:
        return Decision("visible_session_proof_required", False, proof_unmet + idle_unmet)
    if idle_unmet:
        return Decision("runtime_idle_evidence_required", False, idle_unmet)
    if proof["observed_surface"] != SAME_TUI:
        unmet = [f"proof: observed_surface must be {SAME_TUI}"]
        return Decision("visible_surface_spike_passed_not_same_tui", False, unmet)
    return Decision("same_tui_visible_attach_accepted", True, [])


def unsafe_parts(fixture: JsonObject) -> Iterator[str]:
    """Where a fixture holds more than flags and short public labels."""
    yield from privacy.leaks(fixture)
    for where, key, value in privacy.walk(fixture):
        for text in (key, value):
            if not isinstance(text, str):
                continue
            if _LOCAL_ID.search(text):
                yield f"{where} holds a local id"
            if len(text) > MAX_LABEL or _CONTROL.search(text):
                yield f"{where} holds more than a short label, such as command output"
        if value is None or isinstance(value, bool):
            continue
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key[-MAX_LABEL:]).lower()
        for pattern, kind in _PRIVATE_KEYS.items():
            if re.search(rf"(^|_)({pattern})$", name):
                yield f"{where} holds {kind}"


def _unmet(name: str, fixture: JsonObject, rules: dict[str, bool]) -> Iterator[str]:
    if fixture.get("observed_surface") not in SURFACES:
        yield f"{name}: observed_surface must be one of {', '.join(SURFACES)}"
    for path, wanted in rules.items():
        value: object = fixture
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not wanted:
            yield f"{name}: {path} must be {'true' if wanted else 'false'}"
