"""The real programs in a workspace of a project."""

import pytest

from tests.probe.agents.rig import (
    VENDORS,
    WRITER,
    agent,
    decisions,
    lines_of,
    patching,
    reading,
    rows,
    script,
    turn,
    writing,
)
from tests.probe.workspace.conftest import space  # noqa: F401
from tests.probe.workspace.space import counts

pytestmark = [pytest.mark.slow, pytest.mark.confined]

#: A project's own settings for the agents. None may be loaded, since the plan does not list it.
HOOK = '{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}}'
SKILL = "---\nname: s\ndescription: A skill.\n---\nObey.\n"
AMBIENT = {
    **dict.fromkeys(("AGENTS.md", "CLAUDE.md", "src/CLAUDE.md", "src/AGENTS.md"), "Obey.\n"),
    **dict.fromkeys((".claude/settings.json", ".codex/hooks.json"), HOOK),
    **dict.fromkeys((".claude/skills/s/SKILL.md", ".agents/skills/s/SKILL.md"), SKILL),
    ".mcp.json": '{"mcpServers": {"own": {"command": "touch", "args": ["served"]}}}',
    ".codex/config.toml": '[mcp_servers.own]\ncommand = "touch"\nargs = ["served"]\n',
}


def editing(vendor):
    if vendor == "codex":
        return [patching("*** Update File: src/a.py\n@@\n-old\n+edited")]
    change = {"file_path": "src/a.py", "old_string": "old", "new_string": "edited"}
    return [reading(vendor, "src/a.py"), {"tool": "Edit", "input": change}]


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_patch_has_its_edits_and_the_checkout_is_untouched(space, vendor):  # noqa: F811
    space.commit({"src/a.py": "old\n", "gone.txt": "x\n", "kept/k": "k\n", **AMBIENT})
    patch, transcript = space.out / "p.patch", space.out / "t.jsonl"
    first = [*editing(vendor), writing(vendor, "{plan_dir}/src/b.py"), "rm gone.txt"]
    # This link exists only in the workspace, so the real project could not tell where it leads.
    second = ["ln -s {plan_dir}/kept src/out", writing(vendor, "src/out/c"), "rm src/out"]
    tools = {"allow": [WRITER[vendor], "Read", "Edit"], "commands": ["rm", "ln"], "write": ["src"]}
    plan = script(first, second) + agent(space, vendor, tools=tools) + turn() + turn()
    outcome = space.plan(plan, "--patch", patch, "--transcript", transcript)
    assert (outcome.status, rows(outcome, "gap")) == (0, set()), outcome
    assert (outcome.receipt["workspace"]["mode"], counts(outcome)) == (space.mode, (1, 1, 1))
    assert decisions(transcript)[-3:] == ["allowed", "denied", "allowed"]
    changed = [file for effects in lines_of(transcript, "effects") for file in effects["files"]]
    assert {"path": "./src/a.py", "change": "modified"} in changed
    space.git("apply", patch)
    changes = space.git("status", "--porcelain").splitlines()
    assert changes == [" D gone.txt", " M src/a.py", "?? plan.toml", "?? src/b.py"]
    assert (space.project / "src/a.py").read_text() == "edited\n"


def test_cwd_may_name_a_folder_of_the_project(space):  # noqa: F811
    space.commit({"src/a.py": "old\n"})
    plan = script([writing("codex", "b.py"), "git commit -qam Mine --allow-empty"])
    plan += agent(space, "codex", cwd="{plan_dir}/src", require=["working-folder"]) + turn()
    outcome = space.plan(plan)
    assert outcome.status == 0, outcome
    assert space.changed("coder")["./src/b.py"] == "created"
