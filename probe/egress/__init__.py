"""Lets children reach a provider through a proxy, so that its real key stays with the runner."""
