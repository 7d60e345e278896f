"""Defines the plan keys for hosts. `egress` checks the rules between them."""

from typing import Annotated, Any

from msgspec import Meta

from probe.plan.agent_keys import Table, Text
from receipts.fields import Name


class CannedReply(Table, kw_only=True):
    """An answer that the run gives in the host's place. The first that matches is used."""

    method: Annotated[Text | None, Meta(description="The request's method; any by default.")] = None
    path: Annotated[
        Text,
        Meta(description="The request's path; `*` is any text. With a `?`, its query counts too."),
    ] = "*"
    status: Annotated[int, Meta(ge=200, le=599, description="The HTTP status.")] = 200
    headers: Annotated[dict[str, str], Meta(description="Headers of the answer.")] = {}
    body: Annotated[
        str | dict[str, Any] | list[Any],
        Meta(description="Text, or a table or list that is sent as JSON."),
    ] = ""


class Host(Table, kw_only=True):
    """Names that the stack may call, with exactly one of `replies`, `to` and `remote`."""

    match: Annotated[
        Text | Annotated[list[Text], Meta(min_length=1)],
        Meta(
            description="NAME or *.NAME, or a list. Ports 80 and 443, unless :PORT or :* follows."
        ),
    ]
    secrets: Annotated[list[Name], Meta(description="The only secrets that may go there.")] = []
    replies: Annotated[
        list[CannedReply] | None, Meta(description="Canned answers. Any other request gets 404.")
    ] = None
    to: Annotated[
        Text | None, Meta(description="The child that stands in, as http://127.0.0.1:{port.NAME}.")
    ] = None
    remote: Annotated[bool, Meta(description="Call the real host. It needs --allow-remote.")] = (
        False
    )
    custody: Annotated[
        Name | None,
        Meta(description="A secret that the gateway puts in place of {placeholder.NAME}."),
    ] = None
    placeholder_prefix: Annotated[
        Name | None,
        Meta(description="How the placeholder starts, for a program that checks its key's shape."),
    ] = None

    @property
    def patterns(self) -> list[str]:
        return [self.match] if isinstance(self.match, str) else self.match

    @property
    def welcome(self) -> list[str]:
        """Every secret that may go there."""
        return [*self.secrets, *filter(None, [self.custody])]
