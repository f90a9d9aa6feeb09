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
    ) -> Floats:
        """`Boosts.added`, which takes each request's best action.

        `worth` is what the programme pays for a unit of a row's exposure to the average user, in
        units of score. Only rows with some are considered, so the network cannot boost an item
        that is suspended, or one that the budget has not reached. `users` are per request.
        """
        rows, added = np.flatnonzero(worth > 0), np.zeros(len(scores))
        if len(rows):
            openings = Openings(offsets, scores, rows, exposure)
            factors = self.factors(users[openings.requests], items[rows], len(exposure))
            chosen, places = openings.best(worth[rows, None] * factors * exposure - openings.costs)
            gaps = openings.gaps[chosen, places]
            added[rows[chosen]] = gaps + 1e-9 * (gaps + np.abs(scores[rows[chosen]]))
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
