"""Shows an audit as one HTML page that loads nothing and runs no script."""

from importlib import resources

import orjson
from markupsafe import Markup

from probe.audit.model import MEANINGS, NO_JAIL, OUTCOMES, Server
from probe.audit.render import words
from receipts.render.html import templates


def render(servers: dict[str, Server]) -> str:
    environment = templates(_as_text)
    environment.filters["json"] = lambda v: orjson.dumps(v, option=orjson.OPT_INDENT_2).decode()
    own, shared = resources.files(__package__), resources.files("receipts.render")
    styles = (shared.joinpath("report.css"), own.joinpath("audit.css"))
    return environment.from_string(own.joinpath("audit.html").read_text("utf-8")).render(
        style=Markup("".join(style.read_text("utf-8") for style in styles)),
        servers=servers,
        words=words,
        meanings=MEANINGS,
        outcomes=OUTCOMES,
        no_jail=NO_JAIL,
    )


def _as_text(value: object) -> object:
    """Spell out invisible characters and right-to-left overrides, which HTML escaping keeps."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return words.visible(str(value), "\n\t") if is_text else value
