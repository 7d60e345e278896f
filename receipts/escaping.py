"""Makes text from elsewhere safe to show, by spelling out what a terminal would act on."""


def printable(text: str, kept: str = "\n") -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)


def plain(text: str) -> str:
    """The same, on one line."""
    return printable(text, "")
