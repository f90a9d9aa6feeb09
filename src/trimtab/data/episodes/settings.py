"""The `[episodes]` and `[features]` sections of an agents file."""

from typing import Annotated

import msgspec

from trimtab.data.config import Section
from trimtab.data.episodes.recent import MOST_RECENT


class EpisodeSpec(Section, frozen=True):
    reward: str = "click"
    """Of a shown row, or of an event."""
    taken: str | None = None
    """True where the user took the item. By default a click or an order, or else any reward."""
    gap: str | None = None
    """A silence this long ends an episode. By default all of a user's steps are one."""
    session: str | None = None
    """A column whose change ends an episode."""
    recent: Annotated[int, msgspec.Meta(ge=1, le=MOST_RECENT)] = 20
    """How many of the items last taken an agent sees."""


class FeatureSpec(Section, frozen=True):
    user: list[str] = []
    """Formulas that are the same for all of a request's rows."""
    item: list[str] = []
    labels: list[str] = []
    """Those of either list that are text."""
