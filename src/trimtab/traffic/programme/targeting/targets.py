"""The towers' outputs as tables, so that a ranker needs two look-ups and a product to choose."""

from dataclasses import dataclass, fields
from io import BytesIO

import numpy as np

from trimtab.arrays import Floats, Ints, Keys
from trimtab.traffic.programme.keyed import find
from trimtab.traffic.programme.targeting.actions import Openings

MOST_FACTOR = 3.0


@dataclass(frozen=True)
class Targets:
    """Keys are sorted. Each table of vectors has one more row, for those that it lacks."""

    users: Keys
    user_vectors: np.ndarray
    items: Keys
    item_vectors: np.ndarray
    position_vectors: np.ndarray

    def factors(self, users: Keys, items: Keys, slots: int) -> Floats:
        """[pair, position]: user(s)·item(i, position), per predicted click. The average is 1."""
        theirs = self.user_vectors[find(self.users, users)].astype(float)
        pairs = theirs * self.item_vectors[find(self.items, items)]
        positions = self.position_vectors.take(np.arange(slots), axis=0, mode="clip")
        return (pairs @ positions.T).clip(0, MOST_FACTOR)

    def added(
        self,
        offsets: Ints,
        scores: Floats,
        worth: Floats,
        items: Keys,
        users: Keys,
        exposure: Floats,
        room: Ints,
    ) -> Floats:
        """`Boosts.added`. A request takes its best action again and again, until that is the no-op
        or it has taken `room` of them. That and `users` are per request.

        `worth` is what the programme pays for a unit of a row's exposure to the average user, in
        units of score. Only rows with some are considered, so the network cannot boost an item
        that is suspended, or one that the budget has not reached.
        """
        rows, added = np.flatnonzero(worth > 0), np.zeros(len(scores))
        requests = offsets.searchsorted(rows, side="right") - 1
        gains = worth[rows, None] * self.factors(users[requests], items[rows], len(exposure))
        left, is_open = room.copy(), room[requests] > 0
        while is_open.any():
            rows, requests, gains = rows[is_open], requests[is_open], gains[is_open]
            openings = Openings(offsets, scores + added, rows, exposure)
            chosen, places = openings.best(gains * exposure - openings.costs)
            added[rows[chosen]] = openings.lifts(chosen, places, gains[chosen, places])
            left[requests[chosen]] -= 1
            has_acted = np.isin(requests, requests[chosen])
            is_open = has_acted & (left[requests] > 0) & (added[rows] == 0)
        return added

    def to_bytes(self) -> bytes:
        file = BytesIO()
        for field in fields(self):
            np.save(file, getattr(self, field.name), allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Targets":
        file = BytesIO(content)
        return cls(*(np.load(file, allow_pickle=False) for _ in fields(cls)))
