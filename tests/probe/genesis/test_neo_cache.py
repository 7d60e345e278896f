"""The cache of neo.mjs is whole or absent, and says why it cannot be filled."""

import pytest

from probe.genesis import neo
from probe.genesis.missing import Missing


@pytest.fixture(autouse=True)
def only_the_projects_programs(world, monkeypatch):
    monkeypatch.setenv("PATH", str(world.project))
    monkeypatch.setenv("XDG_CACHE_HOME", str(world.project / "cache"))


def test_the_cache_needs_every_landmark(world):
    for name in neo.LANDMARKS:
        assert not neo.is_cached()
        world.write(neo.cache_folder() / name, "")
    assert neo.is_cached()


def test_a_fetch_needs_npm():
    with pytest.raises(Missing, match="npm is not on PATH"):
        neo.fetch()


def test_a_fetch_needs_a_folder_for_the_cache(world):
    world.write("npm", "").chmod(0o755)
    world.write("cache", "a file in the folder's place")
    with pytest.raises(Missing, match="cannot be cached"):
        neo.fetch()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (f"echo other > neo.mjs-{neo.VERSION}.tgz", "fails the integrity check"),
        ("exit 0", "failed. Run it to see why"),
        ("exit 1", "failed. Run it to see why"),
    ],
)
def test_a_fetch_takes_only_the_pinned_tarball(world, script, complaint):
    world.write("npm", f"#!/bin/sh\n{script}\n").chmod(0o755)
    with pytest.raises(Missing, match=complaint):
        neo.fetch()
    assert list(neo.cache_folder().parent.iterdir()) == []
