"""What an inspection finds: one schema for the console, HTTP and OpenAPI."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Preview(Struct):
    """The items that a condition selects."""

    matched: int
    among: int
    source: Literal["items table", "recent requests"]
    shown_share: Annotated[
        float | None, Meta(description="Observed: of the slots of recent pages.")
    ]
    examples: Annotated[
        list[dict[str, str]], Meta(description="The most shown, with some of their attributes.")
    ]


class Rates(Struct):
    """Of the site, or of one category."""

    category: str | None
    impressions: Annotated[
        int, Meta(description="Observed, in the latest events, as are the rest.")
    ]
    clicks: int
    orders: int
    sales: float
    pages: Annotated[int, Meta(description="Recent ones that its items would lead unboosted.")]
    value_kept: Annotated[
        float | None,
        Meta(description="Predicted: their value as served, over their value with no boost."),
    ]


class Efficiency(Struct):
    site: Rates
    categories: Annotated[list[Rates], Meta(description="The most shown first.")]
    since: Annotated[float | None, Meta(description="The time of the first event counted.")]


class LoggedRequest(Struct):
    request_id: str
    user_id: str | None
    timestamp: float
    candidates: int


class Push(Struct):
    """What one campaign, or the programme, gave an item."""

    source: Literal["campaign", "programme"]
    name: str
    added: Annotated[float, Meta(description="To its score.")]
    entry: Annotated[float, Meta(description="To its claim to a slot, but not to a higher one.")]
    shift: Annotated[float, Meta(description="From a controller that moves ranks.")]


class Placement(Struct):
    """One candidate. Positions count from 1, and are null off the page."""

    item_id: str
    position: int | None
    rank: Annotated[int | None, Meta(description="By score, of those that may take a slot.")]
    score: float | None
    terms: Annotated[dict[str, float], Meta(description="They add up to the score.")]
    boosts: list[Push]
    unboosted_position: Annotated[int | None, Meta(description="Had nothing been boosted.")]
    rules: Annotated[
        dict[str, int | None],
        Meta(description="By each rule that moved it, its position without that rule."),
    ]
    filtered_by: list[str]


class Explanation(LoggedRequest):
    """A logged page, worked out again."""

    scene: str
    release: int
    policy: str
    arms: dict[str, str]
    items: Annotated[
        list[Placement],
        Meta(description="The page, those that boosts or rules kept off it, and any asked for."),
    ]
    notes: list[str]
