"""Attest, and only then import what serving needs."""

from children import config
from children.attest import attest

settings = config.resolve()
probe = attest({"logs": settings.logs})
token = config.secret(probe.secrets, "bridge_token")

from children.bridge.hub import run  # noqa: E402

run(settings, probe, token)
