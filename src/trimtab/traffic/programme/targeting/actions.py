"""An action puts one item in one position of a page, and moves those below it down."""

import numpy as np

from trimtab.arrays import Floats, Ints, Mask


class Openings:
    """For some candidates, given as rows of their requests, what each position would cost."""

    def __init__(self, offsets: Ints, scores: Floats, rows: Ints, exposure: Floats) -> None:
        self.requests: Ints = offsets.searchsorted(rows, side="right") - 1
        owners, owner_of_row = np.unique(self.requests, return_inverse=True)
        starts, sizes = offsets[owners], np.diff(offsets)[owners]
        places = np.arange(max(sizes.max(initial=0), len(exposure)))
        own = scores[np.minimum(starts[:, None] + places, len(scores) - 1)]
        pages = -np.sort(np.where(places < sizes[:, None], -own, np.inf))[:, : len(exposure)]
        self._sizes = np.abs(scores[rows])
        self.gaps: Floats = pages[owner_of_row] - scores[rows, None]
        """[row, position]: how far the item that has it is ahead."""
        self.is_legal: Mask = self.gaps[:, -1] > 0
        """An item that makes the page by itself needs no boost."""
        falls = self.gaps.clip(0) * -np.diff(exposure, append=0)
        self.costs: Floats = np.cumsum(falls[:, ::-1], axis=1)[:, ::-1]
        """[row, position]: the page's loss of Σ exposure × score."""

    def best(self, advantages: Floats) -> tuple[Ints, Ints]:
        """Of each request's legal pairs the best, unless doing nothing, worth 0, is as good.

        Returns places in `rows`, and positions from 0.
        """
        values = np.where(self.is_legal, advantages.max(axis=1, initial=0), 0)
        order = np.lexsort((-values, self.requests))
        chosen = order[np.diff(self.requests[order], prepend=-1) > 0]
        chosen = chosen[values[chosen] > 0]
        return chosen, advantages[chosen].argmax(axis=1)

    def lifts(self, chosen: Ints, places: Ints, gains: Floats) -> Floats:
        """What to add to their scores to take those positions. Within that, as near their gains as
        can be, so that a later action knows what it would push down."""
        least = self.gaps[chosen, places]
        most = np.where(places > 0, self.gaps[chosen, places - 1], np.inf)
        slack = 1e-9 * (least + self._sizes[chosen])
        return np.maximum(np.minimum(gains, most - slack), least + slack)
