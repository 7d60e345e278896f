"""Making text from elsewhere safe to show on a terminal."""


def printable(text: str) -> str:
    """Escape whatever a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
