"""What an agent sees and may do: the same in a log, an environment and the server."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Ints
from trimtab.data.episodes.recent import SENT_FEEDBACK
from trimtab.data.vectors import Matrix

NO_ITEM = 0
"""The code of padding, and of an item that training never saw. Known items count from 1."""
EMPTY_SLOT = -1


class Observation(NamedTuple):
    """A row a user, as arrays or as tensors. Where any item may be shown, there is no candidate."""

    user: Any
    """`[user, feature]`"""
    recent: Any
    """`[user, age]`: the codes of the items last taken, newest first."""
    feedback: Any
    """`[user, age]`: the reward that each of those brought."""
    items: Any
    """`[user, candidate]`: codes."""
    features: Any
    """`[user, candidate, feature]`"""
    offered: Any
    """`[user, candidate]`: false for padding."""

    def rows(self, which: Any) -> "Observation":
        return Observation(*(part[which] for part in self))

    def shown(self, slates: Ints) -> Ints:
        """The codes of the slates' items."""
        places = np.maximum(slates, 0)
        items = np.take_along_axis(self.items, places, 1) if self.items.shape[1] else places
        return np.where(slates == EMPTY_SLOT, NO_ITEM, items)


@dataclass(frozen=True, eq=False)
class World:
    """A slate has `slots` places among the candidates or, without candidates, item codes."""

    item_ids: tuple[str, ...]
    """Of the codes 1, 2 and so on."""
    traits: Matrix
    """`[code, feature]`: each item's usual features, after a row of zeros for `NO_ITEM`."""
    user_features: tuple[str, ...] = ()
    item_features: tuple[str, ...] = ()
    """Formulas over a request's columns, with values of about unit size."""
    candidates: int = 0
    """The most that a step has. At 0, any item may be shown."""
    slots: int = 1
    recent: int = 20
    feedback: str = SENT_FEEDBACK
    """What a live click or order earned, as a formula."""

    @property
    def codes(self) -> int:
        """The size of a table that item codes index."""
        return len(self.item_ids) + 1

    @property
    def identity(self) -> dict[str, Any]:
        return vars(self)
