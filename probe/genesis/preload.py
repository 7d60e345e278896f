"""Imports the MCP SDK in the background while the children start. It takes about a second."""

import gc
import sys
import threading
from contextlib import suppress
from importlib import import_module

#: By default the main thread would wait 5 ms for the interpreter after each of its system calls.
SWITCH_SECONDS = 0.0002


class Preload(threading.Thread):
    """The importing thread. It is no daemon, since an exit during this import can crash."""

    def run(self) -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.disable()
        # Whoever needs these imports them again, and meets any error there.
        with suppress(Exception):
            import_module("probe.genesis.journey")
            import_module("probe.clients.sessions")
            import_module("httpcore2")
        # What was imported stays for good, so neither the collector nor the exit need walk it.
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(usual)
