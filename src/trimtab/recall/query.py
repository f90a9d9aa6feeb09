"""What a request tells recall, and what it gets back. Items are their codes in the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trimtab.arrays import Floats, Ints, Keys, Labels
from trimtab.data.episodes.recent import Taking

NO_ITEMS = np.empty(0, np.int32)


def _none() -> Ints:
    return NO_ITEMS


@dataclass(slots=True)
class Query:
    """Arrays are int32. A code that the catalogue lacks, such as -1, is passed over."""

    anchor: int = -1
    recent: Ints = field(default_factory=_none)
    """What the user clicked or ordered, newest first."""
    bought: Ints = field(default_factory=_none)
    """What the user ever ordered, or one item of each category ordered in."""
    searched: Ints = field(default_factory=_none)
    """The codes in `catalogue.category` of recent searches, newest first."""
    campaigns: Sequence[Ints] = ()
    """The items of each live campaign."""
    exclude: Ints = field(default_factory=_none)
    """Never returned, like the anchor."""
    seed: int = 0
    """Differs between requests, so that a campaign's items take turns."""
    taken: Sequence[Taking] | None = None
    """For an agent: each click and order, newest first. Without them, it reads `recent`."""


@dataclass(frozen=True, slots=True)
class Candidates:
    items: Ints
    sources: Keys
    """Bit `k` is set if the blend's channel `k` offered the item."""
    fusion: Floats
    """Σ 1 / (10 + rank) over its sources but campaigns: an order for when there is no ranker."""
    ranks: Ints
    """`[candidate, channel]`: its rank there from 1, or 0."""


@dataclass(frozen=True)
class CandidateLists:
    """Query `q` has the candidates `offsets[q]:offsets[q + 1]`."""

    offsets: Ints
    items: Ints
    sources: Keys
    fusion: Floats
    ranks: Ints

    @classmethod
    def of(cls, lists: Sequence[Candidates]) -> "CandidateLists":
        return cls(
            np.cumsum([0, *(len(found.items) for found in lists)]),
            np.concatenate([NO_ITEMS, *(found.items for found in lists)]),
            np.concatenate([np.empty(0, np.uint64), *(found.sources for found in lists)]),
            np.concatenate([np.empty(0), *(found.fusion for found in lists)]),
            np.concatenate([found.ranks for found in lists] or [NO_ITEMS[:, None]]),
        )

    @property
    def query(self) -> Ints:
        """Of each candidate."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def source_names(sources: Keys, channels: Sequence[str]) -> Labels:
    """Such as 'swing,popular', which the formula `has(sources, "swing")` reads."""
    distinct, codes = np.unique(sources, return_inverse=True)
    labels = [
        ",".join(name for bit, name in enumerate(channels) if mask >> bit & 1)
        for mask in distinct.tolist()
    ]
    return np.array(labels, object)[codes]
