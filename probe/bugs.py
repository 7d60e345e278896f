"""Says where a bug of ours struck. An exception's text is never used: it may hold a secret."""


def place_of(error: BaseException) -> str:
    """The last line of our own code that it passed."""
    where, trace = "", error.__traceback__
    while trace:
        module = str(trace.tb_frame.f_globals.get("__name__"))
        if module.startswith(("probe.", "receipts.")):
            where = f"in {module}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return where
