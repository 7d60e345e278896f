from tests.probe.observe.conftest import rig

__all__ = ["rig"]
