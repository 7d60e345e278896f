"""Gives a run a disposable stand-in for the user's project and toolchains."""
