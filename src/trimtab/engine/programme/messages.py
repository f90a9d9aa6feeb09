"""Directives as callers give and get them: one schema for Python, HTTP and OpenAPI."""

from typing import Annotated

from msgspec import Meta, Struct

from trimtab.engine.messages import Id
from trimtab.traffic.programme.flags import Action

MAX_DIRECTIVES = 1_000_000
"""In one call, and the items that have any."""


class Directive(Struct, forbid_unknown_fields=True):
    """What to do about one item. The last four actions reverse the first four."""

    item_id: Id
    action: Action


class Directed(Struct):
    """What a call changed."""

    change: Annotated[
        int | None, Meta(description="Its number in the audit trail. Null if all was so already.")
    ]
    items: Annotated[int, Meta(description="How many items it changed.")]
    paused: bool
    unlisted: Annotated[int, Meta(description="Of those, how many the table of items lacks.")] = 0


class ItemDirectives(Struct):
    item_id: str
    enrolled: bool
    removed: bool
    suspended: bool
    prioritised: bool


class DirectivesReply(Struct):
    """The directives in force."""

    paused: bool
    items: list[ItemDirectives]
