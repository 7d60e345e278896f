"""Checks with a process of our own that the confinement works, before any child relies on it."""

import os
from contextlib import suppress

from probe.root import layout
from probe.warden.jobs import Jobs
from probe.warden.keeper import Streams
from probe.warden.messages import Event, Seen
from probe.warden.sightings import Sightings
from receipts.codes import Code

JOB = -1


def passes(jobs: Jobs, root: str, outside: str) -> bool:
    """A write inside succeeds, and one to `outside`, which we could make, is denied and seen."""
    inside = f"{root}/{layout.TMP}/canary"

    def body() -> int:
        os.close(os.open(inside, os.O_WRONLY | os.O_CREAT, 0o600))
        with suppress(PermissionError):
            os.close(os.open(outside, os.O_WRONLY | os.O_CREAT, 0o600))
            return 1
        return 0

    heard: list[Event] = []
    usual = jobs.tell, jobs.sightings
    jobs.tell, jobs.sightings = heard.append, Sightings(heard.append)
    try:
        job = jobs.start(JOB, "canary", None, body, Streams({}))
        jobs.pump(lambda: job.empty and not job.watched, 10)
    finally:
        jobs.tell, jobs.sightings = usual
    sightings = [(event.code, event.target) for event in heard if isinstance(event, Seen)]
    wrote_inside, wrote_outside = _remove(inside), _remove(outside)
    seen = sightings == [(Code.OUTSIDE_WRITE, outside)]
    return job.code == 0 and wrote_inside and not wrote_outside and seen


def _remove(path: str) -> bool:
    with suppress(FileNotFoundError):
        os.unlink(path)
        return True
    return False
