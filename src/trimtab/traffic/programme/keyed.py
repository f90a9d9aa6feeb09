"""One record for each user or item, which lapses once it is no longer heard of."""

from typing import Any

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints, Keys
from trimtab.data.codes import factorize
from trimtab.data.columns import Columns
from trimtab.data.hashing import hash_labels
from trimtab.traffic.books.index import Index, Records, filled
from trimtab.traffic.programme.potential_traits import Attributes

LAPSES_AFTER = 90 * 86_400.0


class Keyed(Index):
    def __init__(self, *fields: tuple[Any, ...]) -> None:
        super().__init__(np.dtype([("key", np.uint64), ("time", float), *fields]))

    @property
    def held(self) -> Records:
        return self.records[: len(self)]

    def frame(self) -> pl.DataFrame:
        held = self.held
        return pl.DataFrame([pl.Series(name, held[name].copy()) for name in held.dtype.names or ()])

    def restore(self, **columns: np.ndarray) -> None:
        """In place of all that it holds."""
        self._make_room(filled(self.records.dtype, len(columns["key"]), **columns), 0)

    def drop(self, key: np.uint64) -> None:
        self._make_room(self.held[self.held["key"] != key], 0)

    def touch(self, keys: Keys, times: Floats) -> Ints:
        """The places of these records, which start at zero. Earlier places are void afterwards."""
        self.forgotten = max(self.forgotten, times.max(initial=-np.inf) - LAPSES_AFTER)
        while ((places := self.latest(keys)) < 0).any():  # making room may drop a lapsed one
            fresh = np.unique(keys[places < 0])
            self.add(filled(self.records.dtype, len(fresh), key=fresh, time=times.max()))
            self.forgotten = -np.inf
        np.maximum.at(self.records["time"], places, times)
        return places

    def of(self, keys: Keys) -> Records:
        """Copies, and zeros for unknown keys."""
        places, found = self.latest(keys), np.zeros(len(keys), self.records.dtype)
        found[places >= 0] = self[places[places >= 0]]
        return found


def keys_of(table: Attributes, name: str) -> Keys:
    ids = table.text(name) if isinstance(table, Columns) else factorize(table[name])
    return hash_labels(ids.labels)[ids.codes]


def find(ordered: Keys, keys: Keys) -> Ints:
    """The place of each key among sorted ones, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    places = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)
