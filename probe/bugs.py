"""Says where a bug of ours was raised. It omits the exception's text, which may hold a secret."""


def place_of(error: BaseException) -> str:
    """The innermost line of our own code in the error's traceback."""
    where, trace = "", error.__traceback__
    while trace:
        module = str(trace.tb_frame.f_globals.get("__name__"))
        if module.startswith(("probe.", "receipts.")):
            where = f"in {module}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return where
