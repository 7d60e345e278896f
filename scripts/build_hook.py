"""Puts the compiled fast path into a wheel, if it can be built. Hatchling calls this."""

import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FastPathHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = runpy.run_path(str(Path(self.root, "scripts/compile.py")))
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            script["build"](script["PACKAGE"])
        elif binary := script["build"](Path(self._scratch.name)):
            build_data["force_include"][str(binary)] = f"probe/observe/{binary.name}"
            # It is loaded through ctypes, so it suits every version of Python.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
