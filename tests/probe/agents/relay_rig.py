"""Starts relays between the real programs, and steers them as an operator would."""

import os

import orjson

from probe.agents import tree
from probe.agents.vendors.registry import ADAPTERS
from tests.probe.agents.rig import agent, script
from tests.support.plans import step
from tests.support.world import COMMAND, eventually

APPROVE, BLOCK = [{"say": "VERDICT: approve"}], [{"say": "Too short.\nVERDICT: block"}]


def steer(world, *words):
    process = world.spawn([COMMAND, "relay", *words, "--json"])
    return orjson.loads(process.communicate()[0]) | {"exit": process.returncode}


def waiting(world, process):
    def review():
        assert process.poll() is None, str(world.finish(process))
        status = steer(world, "status")
        return status["state"] == "waiting" and status

    return eventually(review, 60)


def start(world, producer, reviewer, *flags, rounds=3, more="", keys=None, **options):
    phase = {"name": "only", "artifact": "a.txt", "produce": "Write.", "review": "Judge."}
    relay = {"producer": "maker", "reviewer": "judge", "max_rounds": rounds, "phases": [phase]}
    plan = (
        'version = 1\nname = "t"\n'
        + script(*producer, name="writing")
        + script(*reviewer, name="judging")
        + agent(world, "codex", "maker", provider="writing", **keys or {})
        + agent(world, "codex", "judge", provider="judging")
        + step(relay=relay)
        + more
    )
    evidence = ("--evidence", world.out / "kept")
    return world.start("run", world.write("plan.toml", plan), *evidence, *flags, **options)


def verdicts(outcome):
    phases = outcome.receipt["agents"]["relay"]["phases"]
    return [[(r["verdict"], bool(r["acknowledgedAt"])) for r in p["rounds"]] for p in phases]


def write_plan(world, producer, reviewer, vendors=("codex", "claude"), phases=("a.txt",), more=""):
    """A relay with one phase for each artifact. `more` comes before its step."""
    listed = [
        {"name": f"p{n}", "artifact": artifact, "produce": "Write.", "review": "Judge."}
        for n, artifact in enumerate(phases, 1)
    ]
    return world.write(
        "plan.toml",
        'version = 1\nname = "t"\n'
        + script(*producer, name="writing")
        + script(*reviewer, name="judging")
        + agent(world, vendors[0], "maker", provider="writing")
        + agent(world, vendors[1], "judge", provider="judging")
        + more
        + step(relay={"producer": "maker", "reviewer": "judge", "phases": listed}),
    )


def begin(world, plan, *flags, **options):
    return world.start("run", plan, "--checkpoint", world.out / "saved", *flags, **options)


def resume(world, *flags, **options):
    return world.start("run", "--resume", world.out / "saved", *flags, **options)


def acknowledge(world, process):
    status = waiting(world, process)
    assert steer(world, "ack", status["code"])["exit"] == 0
    return status


def interrupt(world, process, number):
    process.send_signal(number)
    eventually(lambda: world.receipt()["endedAt"])
    return world.finish(process)


def saved_state(world):
    return orjson.loads((world.out / "saved/checkpoint.json").read_bytes())["state"]


def threads(world):
    return {
        name: a["thread"] and a["thread"]["id"] for name, a in saved_state(world)["agents"].items()
    }


def prompts(world, name):
    """Each prompt of an agent's thread, from the vendor's own record in the checkpoint."""
    saved, home = saved_state(world)["agents"][name], world.out / f"home-{os.urandom(4).hex()}"
    record = (world.out / "saved/objects" / saved["thread"]["sha256"]).read_bytes()
    tree.write(home, {saved["thread"]["path"]: tree.File(record)})
    return ADAPTERS[saved["record"]["agent"]].transcripts(home)[0].prompts
