"""Describes a bug of ours without the exception's text, which may hold a secret or an oracle."""


def describe(error: BaseException) -> str:
    """Its type, and the last line of our own code that it passed."""
    where, trace = "", error.__traceback__
    while trace:
        module = str(trace.tb_frame.f_globals.get("__name__"))
        if module.startswith(("probe.", "receipts.")):
            where = f" in {module}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return type(error).__name__ + where
