"""Fetching neo.mjs with the real npm, from a registry that the test runs on loopback."""

import base64
import hashlib
import io
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest

from probe.genesis import neo
from probe.genesis.missing import Missing
from tests.support.needs import program, tool


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        tarball = self.server.tarball
        dist = {
            "tarball": f"http://{self.headers['Host']}/neo.tgz",
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}",
        }
        version = {"name": "neo.mjs", "version": neo.VERSION, "dist": dist}
        listing = orjson.dumps({"name": "neo.mjs", "versions": {neo.VERSION: version}})
        self.send_response(200 if tarball else 404)
        self.end_headers()
        self.wfile.write(tarball if self.path == "/neo.tgz" else listing)


@pytest.fixture
def registry(world, monkeypatch):
    program("npm")
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in [name for name in os.environ if not name.startswith(("PATH", "PYTEST"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(world.home))
        monkeypatch.setenv("npm_config_registry", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_real_tarball_replaces_a_partial_cache(registry):
    registry.tarball = (tool("neo") / f"neo.mjs-{neo.VERSION}.tgz").read_bytes()
    (neo.cache_folder() / "src").mkdir(parents=True)
    assert not neo.is_cached()
    neo.fetch()
    assert neo.is_cached() and neo.version_of(neo.cache_folder()) == neo.VERSION
    assert list(neo.cache_folder().parent.iterdir()) == [neo.cache_folder()]
    kept = sorted(path.name for path in neo.cache_folder().iterdir())
    assert kept == ["LICENSE", "examples", "package.json", "src"]


def imitation():
    packed, manifest = io.BytesIO(), orjson.dumps({"name": "neo.mjs", "version": neo.VERSION})
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("package.json", *neo.LANDMARKS):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(manifest)
            archive.addfile(member, io.BytesIO(manifest))
    return packed.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tarball", "message"),
    [(imitation(), "fails the integrity check"), (b"", "failed. Run it to see why")],
    ids=["another tarball", "no tarball"],
)
def test_nothing_else_is_cached(registry, tarball, message):
    registry.tarball = tarball
    with pytest.raises(Missing, match=message):
        neo.fetch()
    assert list(neo.cache_folder().parent.iterdir()) == []


def test_a_given_folder_must_hold_the_example(world):
    for name in neo.LANDMARKS:
        last = world.write(f"package/{name}", "")
    assert neo.given(world.project) == neo.given(world.project / "package")
    last.unlink()
    with pytest.raises(Missing, match=r"has no examples/grid/bigData/neo-config\.json"):
        neo.given(world.project / "package")
