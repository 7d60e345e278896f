"""Formats times, flags and verdicts as a person reads them."""


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 60_000:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s"


def moment(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]} UTC" if time else ""


def flag(value: bool | None) -> str:
    return "unknown" if value is None else "yes" if value else "no"


def tone(word: str) -> str:
    """How a verdict is coloured: good, bad, warn, or not at all."""
    if word in ("allowed", "denied", "finding", "warning"):
        return {"allowed": "good", "finding": "bad"}.get(word, "warn")
    if word in ("success", "passed", "sound", "verified", "yes", "ok", "approve", "matches"):
        return "good"
    if word in ("failure", "failed", "unsound", "no", "gap", "differs"):
        return "bad"
    if word in ("blocked", "incomplete", "running", "unknown", "none", "block", "used"):
        return "warn"
    return ""
