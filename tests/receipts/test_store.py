import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import orjson
import pytest

from receipts import catalog, reading, store
from receipts.model import Receipt
from tests.receipts import samples as s
from tests.support.needs import TOP


def numbered(number, sample=s.success):
    started = f"2026-02-01T00:{number // 60:02}:{number % 60:02}.000Z"
    return sample() | {"runId": s.digest(str(number))[:32], "startedAt": started}


def stored(world, content):
    receipt = msgspec.convert(content, Receipt)
    path = store.reserve(world.store, receipt)
    store.write_atomic(path, store.encode(receipt))
    return path


def listed(receipts, *flags):
    return orjson.loads(receipts("list", "--json", *flags).stdout)


def ids(*numbers):
    return [numbered(number)["runId"] for number in numbers]


def latest(receipts):
    return orjson.loads(receipts("show", "--json").stdout)["runId"]


@pytest.fixture
def opened(monkeypatch):
    """The files that were read as receipts."""
    paths, read = [], reading.read
    monkeypatch.setattr(reading, "read", lambda path: paths.append(path) or read(path))
    return paths


def test_list_goes_by_start_time_whatever_the_name_or_file_time(world, receipts):
    for number in (4, 1):
        stored(world, numbered(number))
    s.save(world.store / "zzz.json", numbered(0))
    s.save(world.store / "aaa.json", numbered(2))
    for ignored in ("a.intoto.json", ".engine.json", "notes.txt"):
        s.save(world.store / ignored, numbered(9))
    assert [row["runId"] for row in listed(receipts)["receipts"]] == ids(4, 2, 1, 0)
    assert [latest(receipts)] == ids(4)


def test_list_shows_each_verdict_and_never_an_unsound_success(world, receipts):
    stored(world, numbered(1, s.refused))
    stored(world, numbered(2, s.failure) | {"status": "success"})
    s.save(world.store / "old.json", s.original())
    _, original, forged, refused = receipts("list").stdout.splitlines()
    assert "original runner (old.json)" in original
    assert "unsound" in forged
    assert "success" not in forged
    assert refused.startswith(ids(1)[0][:12])
    assert refused.endswith("SINK_DEFAULT_ROOT in attestation")


def test_list_and_latest_open_only_what_they_show(world, receipts, opened):
    for number in range(60):
        stored(world, numbered(number))
    assert "40 older receipts" in receipts("list").stderr
    assert len(opened) == 20
    assert [latest(receipts)] == ids(59)
    assert len(opened) == 21
    assert len(listed(receipts, "--all")["receipts"]) == 60
    assert listed(receipts, "--limit", "7")["older"] == 53


def test_many_copied_files_are_read_once_and_again_when_one_changes(world, receipts, opened):
    for number in range(catalog.CACHE_FROM + 1):
        s.save(world.store / f"{number}.json", numbered(number))
    receipts("list")
    opened.clear()
    assert [latest(receipts)] == ids(catalog.CACHE_FROM)
    assert len(opened) == 1
    s.save(world.store / "3.json", numbered(99))
    assert [latest(receipts)] == ids(99)
    (cache,) = world.home.rglob("store-*.json")
    cache.write_text('{"3.json": "damaged"}')
    assert [latest(receipts)] == ids(99)


def test_many_copied_files_are_listed_for_a_user_with_no_home(world, receipts, monkeypatch):
    for number in range(catalog.CACHE_FROM + 1):
        s.save(world.store / f"{number}.json", numbered(number))
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert [latest(receipts)] == ids(catalog.CACHE_FROM)


def test_damaged_files_never_hide_the_rest(world, receipts):
    stored(world, numbered(1))
    stored(world, numbered(2)).write_text('{"schema": "genesis-probe.rec')
    s.save(stored(world, numbered(3)), numbered(3) | {"phases": 0})
    os.mkfifo(world.store / "pipe.json")
    (world.store / "folder.json").mkdir()
    (world.store / "dangling.json").symlink_to("absent")
    (world.store / os.fsdecode(b"\xff\x1b.json")).write_text("[]")
    found = listed(receipts, "--limit", "1")
    assert [row["runId"] for row in found["receipts"]] == ids(1)
    assert len(found["damaged"]) == 6
    for outcome in (receipts("list"), receipts("show")):
        assert outcome.status == 0
        assert ids(1)[0][:12] in outcome.stdout
        assert outcome.stderr.count("skipped a damaged file") == 6
        assert "\x1b" not in outcome.stderr


def test_an_older_pass_never_stands_in_for_a_damaged_latest_run(world, receipts):
    stored(world, numbered(1))
    accept = ("accept", "--policy", "isolation", "receipt=latest")
    assert receipts(*accept).status == 0
    stored(world, numbered(2)).write_text("")
    for outcome in (receipts(*accept), receipts("verify", "latest")):
        assert outcome.status == 2
        assert "the latest receipt is damaged" in outcome.stderr


def test_a_damaged_file_that_no_run_wrote_does_not_block_the_latest_run(world, receipts):
    stored(world, numbered(1))
    (world.store / "notes.json").write_text("")
    outcome = receipts("verify", "latest")
    assert outcome.status == 0 and "skipped a damaged file" in outcome.stderr


@pytest.mark.parametrize("accounts", [{}, {os.getuid(): SimpleNamespace(pw_dir="relative")}])
def test_a_user_with_no_home_is_told_how_to_name_a_store(receipts, monkeypatch, accounts):
    monkeypatch.setattr("pwd.getpwuid", accounts.__getitem__)
    for name in ("HOME", "GENESIS_PROBE_STORE", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    outcome = receipts("list")
    assert outcome.status == 2 and "set HOME or GENESIS_PROBE_STORE" in outcome.stderr


def test_a_run_is_found_by_the_start_of_its_id(world, receipts):
    first, second = "abcd1" + "0" * 27, "abcd2" + "0" * 27
    stored(world, numbered(1) | {"runId": first})
    s.save(world.store / "copy.json", numbered(1) | {"runId": first})
    s.save(world.store / "other.json", numbered(2) | {"runId": second})
    assert first in receipts("show", "abcd1").stdout
    assert second in receipts("show", second).stdout
    assert "2 run ids start with abcd" in receipts("show", "abcd").stderr
    assert "no run in" in receipts("show", "2026").stderr


def test_an_absent_store_is_empty_and_stays_absent(world, receipts):
    world.store.rmdir()
    assert listed(receipts) == {"receipts": [], "damaged": [], "older": 0}
    assert receipts("show").status == 2
    assert not world.store.exists()
    world.store.write_text("")
    assert "cannot read the store" in receipts("list").stderr


def test_runs_that_start_and_finish_together_lose_no_receipt(world, receipts):
    world.store.rmdir()
    contents = [numbered(number) | {"startedAt": s.STARTED} for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: stored(world, content), contents))
    assert {row["runId"] for row in listed(receipts, "--all")["receipts"]} == set(ids(*range(40)))


def test_a_failed_write_leaves_no_partial_file(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError):
        store.write_atomic(tmp_path / "taken", b"{}")
    assert os.listdir(tmp_path) == ["taken"]


def test_the_benchmark_fills_only_an_empty_store_with_sound_receipts(world, receipts):
    command = [sys.executable, TOP / "scripts/benchmarks/store.py", world.store, "3"]
    assert [world.finish(world.spawn(command)).status for _ in range(2)] == [0, 2]
    assert [row["sound"] for row in listed(receipts)["receipts"]] == [True] * 3
