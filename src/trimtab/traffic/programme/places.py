"""Places in recall, as a plan lists them: which items a request gets beside its own candidates."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from trimtab.arrays import Floats, Ints, Keys
from trimtab.data.hashing import Purpose, uniform
from trimtab.traffic.books.index import paired


class Place(Struct, frozen=True):
    item_id: str
    category: str
    share: Annotated[float, Meta(description="Of the requests to which its category is relevant.")]


class Reserved(Struct, frozen=True):
    """The items that the programme wants among the candidates."""

    places: Annotated[int, Meta(description="The most to add to one request.")] = 0
    scenes: Annotated[list[str] | None, Meta(description="Where; null is everywhere.")] = None
    items: list[Place] = []


def drawn(requests: Keys, items: Keys, shares: Floats, places: int) -> tuple[Ints, Ints]:
    """Pairs of a request and an item, by their places in these lists. An item is drawn in its share
    of the requests, and where too many are, the larger shares tend to stay."""
    pairs = paired(np.tile(items, len(requests)), np.repeat(requests, len(items)))
    lots = uniform(pairs, 0, Purpose.ALLOTMENT).reshape(len(requests), len(items)) / shares
    best = np.argsort(lots, axis=1)[:, :places]
    owners, ranks = np.nonzero(np.take_along_axis(lots, best, 1) < 1)
    return owners, best[owners, ranks]
