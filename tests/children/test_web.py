import http.client
from contextlib import closing

import orjson

from tests.children.standalone import serve


def test_it_serves_the_example_and_nothing_else(world):
    world.write("examples/grid/bigData/neo-config.json", '{"useAiClient": true}')
    world.write("src/Main.mjs", "main")
    (world.project / "src/link.mjs").symlink_to(world.write(".env", "private"))
    _, port = serve(world, "web", world.project, 0, 4321)

    def get(path, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
            client.request("GET", path, headers=headers)
            response = client.getresponse()
            return response.status, response.headers["Content-Type"], response.read()

    assert get("/src/Main.mjs?v=1") == (200, "text/javascript", b"main")
    assert get("/resources/theme-map.json") == (200, "application/json", b"{}")
    assert orjson.loads(get("/examples/grid/bigData/neo-config.json")[2]) == {
        "useAiClient": True,
        "neuralLinkUrl": "ws://127.0.0.1:4321",
    }
    for path in ("/.env", "/src/../.env", "/src/%2e%2e/.env", "/src/link.mjs", "/src", "/src/%00"):
        assert get(path)[0] == 404, path
    assert get("/src/Main.mjs", Host="app.example")[0] == 404
