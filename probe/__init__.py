"""The runner. `probe.run(plan)` gives a typed receipt; see `probe.api`.

Every command imports this file, so it imports nothing until a name is asked for.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from probe.api import InputError, NoReceipt, Receipt, run, run_command

__all__ = ["InputError", "NoReceipt", "Receipt", "run", "run_command"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'probe' has no attribute {name!r}")
        from probe import api

        return getattr(api, name)
