"""Starts the MCP server. It attests before it imports the SDK, which takes about a second."""

import gc

from children import config
from children.attest import attest

settings = config.resolve()
probe = attest({"database": settings.database, "logs": settings.logs})
bearers = {"outside": config.secret(probe.secrets, "bearer")}
if "runner_bearer" in probe.secrets:
    bearers["runner"] = probe.secrets["runner_bearer"]
token = config.secret(probe.secrets, "bridge_token")

# The import makes no garbage worth collecting, and the collector would slow it by a fifth.
gc.disable()
from children.server.serve import run  # noqa: E402

gc.freeze()
gc.enable()
run(settings, probe, bearers, token)
