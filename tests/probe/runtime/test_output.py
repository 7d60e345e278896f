"""What the reader of a stream passes on, and when it gives the stream up."""

import gzip
import os
from types import SimpleNamespace

import pytest

from probe.runtime import output
from probe.runtime.process import Process
from probe.secrets.finder import Finder
from tests.support.plans import step
from tests.support.world import eventually

SECRET = "made-up-secret-4f9a1c77"


def follow(process, masked):
    """Returns the pipe's writing end, and the faults that get reported."""
    faults, (reading, writing) = [], os.pipe()
    loop = SimpleNamespace(post=lambda callback: callback())
    findings = SimpleNamespace(report=faults.append, halt=faults.append)
    reader = output.Reader(loop, findings, SimpleNamespace(finder=Finder({"key": SECRET})))
    reader.follow(process, reading, output.Callbacks(masked=masked))
    return writing, faults


def test_a_prompt_is_shown_while_the_stream_stays_open():
    shown = bytearray()
    writing, _ = follow(Process(0, "s", "sh", False), shown.extend)
    with open(writing, "wb", buffering=0) as stream:
        stream.write(b"choose: m")
        assert eventually(lambda: shown == b"choose: m", 10)


def test_a_daemons_flood_that_nobody_reads_is_cut_after_its_step_has_passed(world, monkeypatch):
    def reader_has_left(_):
        raise BrokenPipeError(32, "")

    monkeypatch.setattr(output, "UNREAD_BYTES", 1000)
    monkeypatch.setattr(output, "UNREAD_SECONDS", 1000)
    process = Process(0, "s", "sh", False)
    process.exit_code = 0
    writing, faults = follow(process, reader_has_left)
    world.spawn(["head", "-c", "2000000", "/dev/zero"], stdout=writing)
    os.close(writing)
    eventually(lambda: not process.open_streams)
    assert faults == [output.output_cut(process)]


@pytest.mark.confined
def test_gzip_output_that_cannot_be_searched_fails_a_strict_run(world):
    (damaged := world.project / "damaged").write_bytes(gzip.compress(b"text")[:-8] + bytes(8))
    outcome = world.run_plan("[secrets.key]\n" + step(command=["cat", damaged]), "--strict")
    assert outcome.codes == {"SECRET_SCAN_INCOMPLETE"}, outcome
