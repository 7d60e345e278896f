"""Starts the bridge. It attests and listens first, and only then imports what serving needs."""

import socket

from children import config
from children.attest import attest

settings = config.resolve()
probe = attest({"logs": settings.logs})
token = config.secret(probe.secrets, "bridge_token")
try:
    listener = socket.create_server(("127.0.0.1", 0 if probe.active else settings.bridge_port))
    # Every other child waits for this port. Their connections queue until the import is done.
    port = listener.getsockname()[1]
    probe.ready(port)
    print(f"ws://127.0.0.1:{port}", flush=True)

    from children.bridge.hub import run

    run(listener, settings.logs, probe, token)
except OSError as error:
    raise SystemExit(f"genesis-stack: the bridge cannot start: {error}") from None
except KeyboardInterrupt:
    pass
