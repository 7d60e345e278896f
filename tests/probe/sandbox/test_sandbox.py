"""What a job gives up on entering the sandbox, and when the sandbox reports."""

from contextlib import closing
from pathlib import Path

import pytest

from probe.kernel import privileges, procfs
from probe.root import layout
from probe.rules.paths import Area
from tests.probe.observe.rig import Rig, error_of, libc

pytestmark = pytest.mark.confined

PR_GET_DUMPABLE = 3
#: NET_ADMIN, NET_RAW, SYS_PTRACE and SYS_ADMIN, after capabilities(7).
DANGEROUS = sum(1 << bit for bit in (12, 13, 19, 21))


@pytest.fixture
def rig(world):
    with closing(Rig(world)) as made:
        yield made


def is_dumpable():
    return libc.prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) == 1


def test_confinement_leaves_a_job_no_dangerous_privilege_and_no_way_to_gain_one(rig):
    def look():
        assert procfs.field("/proc/self/status", "NoNewPrivs") == ["1"]
        assert not int(procfs.field("/proc/self/status", "CapPrm")[0], 16) & DANGEROUS

    assert rig.run(look) == []


def test_confinement_makes_a_job_readable_although_the_warden_hides_its_memory(rig):
    def write():
        assert is_dumpable()
        assert error_of((rig.outside / "f").write_text, "x")

    before = is_dumpable()
    privileges.set_dumpable(False)
    try:
        assert rig.run(write) == ["OUTSIDE_WRITE"]
    finally:
        privileges.set_dumpable(before)


def test_a_flush_reports_a_forbidden_change_before_the_run_is_over(rig):
    rig.confine(areas=[Area(str(rig.root / layout.WORK), ".")], forbidden=("./kept",))
    rig.jobs.conclude = lambda: None
    assert rig.run(lambda: Path("kept").mkdir()) == ["FORBIDDEN_CHANGE"]
