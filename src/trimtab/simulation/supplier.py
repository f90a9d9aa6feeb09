"""A scene whose candidates, and perhaps predictions, come from outside the marketplace."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.simulation.draws import Records
from trimtab.simulation.rates import Rates


@dataclass(frozen=True)
class Supplied:
    """Request `r` has the distinct items `items[offsets[r]:offsets[r + 1]]`."""

    offsets: Ints
    items: Ints
    pctr: Floats | None = None
    pcvr: Floats | None = None
    """In place of the site's own."""


class Supplier(Protocol):
    scene: int

    def supply(self, requests: Records, available: Mask) -> Supplied:
        """For the scene's requests of one period, from the items that are launched and in stock."""


class Substitution:
    """The marketplace's own candidates, with those of one scene replaced."""

    def __init__(
        self, supplier: Supplier, requests: Records, offsets: Ints, items: Ints, available: Mask
    ) -> None:
        first, end = np.searchsorted(requests["scene"], [supplier.scene, supplier.scene + 1])
        own = self._supplied = supplier.supply(requests[first:end], available)
        sizes = np.diff(offsets)
        sizes[first:end] = np.diff(own.offsets)
        if own.offsets[-1] != len(own.items) or (own.items < 0).any():
            raise ValueError("the supplied items do not fit their offsets, or the catalogue")
        if not available[own.items].all():
            raise ValueError("a supplied item is not available")
        self.offsets = np.r_[0, sizes.cumsum()]
        self.items = np.concatenate([items[: offsets[first]], own.items, items[offsets[end] :]])
        self._rows = slice(self.offsets[first], self.offsets[end])

    def predict(self, predicted: Rates) -> None:
        own = self._supplied
        for site, given in ((predicted.click, own.pctr), (predicted.order, own.pcvr)):
            if given is not None:
                site[self._rows] = given
