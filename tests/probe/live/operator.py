"""A live run as its operator sees it, through the real commands."""

import secrets

import orjson

from tests.probe.genesis import altered


class Operator:
    def __init__(self, world):
        self.world = world
        self.bearer_file = world.out / "bearer"
        self.deliverable = world.out / "deliverable.json"
        self.bearer_flags = ["--bearer-file", self.bearer_file]
        #: Everything that a steering command has printed.
        self.printed = ""

    def agree_on_a_bearer(self):
        self.world.env["AGREED"] = secrets.token_urlsafe(32)
        self.bearer_flags = ["--bearer-env", "AGREED"]
        return self.world.env["AGREED"]

    def launch(self, *flags, **changes):
        words = ["live", "start", *self.bearer_flags, *flags]
        self.process = (
            altered.start(self.world, *words, **changes) if changes else self.world.start(*words)
        )

    def start(self, *flags, **changes):
        self.launch(*flags, **changes)
        status = self.step("status", "--wait", "100")
        self.endpoint = status["endpoint"]
        return status

    def step(self, *words, exits=0):
        outcome = self.world.cli("live", *words, "--json")
        self.printed += outcome.stdout + outcome.stderr
        assert outcome.status == exits, outcome
        return orjson.loads(outcome.stdout)

    def refused(self, *words):
        before = self.step("status")
        reply = self.step(*words, exits=2)
        assert self.step("status") == before and reply["state"] == before["state"]
        return reply["error"]

    def answer(self):
        outcome = self.world.cli("live", "answer", self.endpoint, *self.bearer_flags)
        assert outcome.status == 0, outcome
        self.deliverable.write_text(outcome.stdout)
        return outcome.stdout

    def reveal(self):
        return self.step("reveal", self.step("freeze", self.deliverable)["code"])

    def finish(self):
        outcome = self.world.finish(self.process)
        altered.assert_erased(self.world, outcome)
        assert not self.bearer_file.exists()
        return outcome
