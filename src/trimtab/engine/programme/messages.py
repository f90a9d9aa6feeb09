"""Directives as callers give and get them: one schema for Python, HTTP and OpenAPI."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from trimtab.engine.messages import Id

MAX_DIRECTIVES = 1_000_000
"""In one call, and the items that have any."""
Action = Literal[
    "enrol", "remove", "suspend", "prioritise", "unenrol", "restore", "unsuspend", "deprioritise"
]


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
