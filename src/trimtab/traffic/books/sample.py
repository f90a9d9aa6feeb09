"""A bounded sample of recent requests, on which levers are tried before they are used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trimtab.arrays import Floats, Mask
from trimtab.data.batch import Batch
from trimtab.data.columns import Columns
from trimtab.data.hashing import Purpose, uniform
from trimtab.formula import Formula, holds
from trimtab.ranking.policy import Policy
from trimtab.traffic.auction import Auction
from trimtab.traffic.books.joining import joined
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.claims import can_claim, with_suspended

MOST_REQUESTS = 3_000
MOST_ROWS = 300_000
_MEMORY = 6 * 3_600.0
"""A request this much older is e times less likely to stay."""


@dataclass(frozen=True)
class _Part:
    policy: Policy
    batch: Batch
    priorities: Floats
    matches: dict[Formula, Mask] = field(default_factory=dict)
    """Selectors are worked out once for each request, not at every step."""

    def kept(self, keep: Mask) -> "_Part":
        if keep.all():
            return self
        rows = np.flatnonzero(self.batch.per_row(keep))
        matches = {selector: mask.take(rows) for selector, mask in self.matches.items()}
        return _Part(self.policy, self.batch.keep_requests(keep), self.priorities[keep], matches)

    def matching(self, campaigns: Iterable[Campaign]) -> "_Part":
        known, columns = self.matches, self.batch.columns
        selectors = (c.selector for c in campaigns if can_claim(c, self.policy, self.batch))
        return replace(
            self, matches={s: known[s] if s in known else holds(s, columns) for s in selectors}
        )

    @classmethod
    def of(cls, parts: Sequence["_Part"]) -> "_Part":
        if len(parts) == 1:
            return parts[0]
        shared = [s for s in parts[0].matches if all(s in part.matches for part in parts)]
        return cls(
            parts[0].policy,
            joined([part.batch for part in parts]),
            np.concatenate([part.priorities for part in parts]),
            {s: np.concatenate([part.matches[s] for part in parts]) for s in shared},
        )

    def is_like(self, other: "_Part") -> bool:
        ours, theirs = self.batch.columns, other.batch.columns
        return (
            (self.policy is other.policy or self.policy == other.policy)
            and ours.numbers.keys() == theirs.numbers.keys()
            and ours.texts.keys() == theirs.texts.keys()
            and _widths(ours) == _widths(theirs)
        )


class Sample:
    """Those with the highest priority stay. It follows from a request's ID and time alone, so the
    sample is the same in whatever order, and in whatever batches, they come."""

    def __init__(self, seed: int = 0, size: int = MOST_REQUESTS) -> None:
        self._seed, self._size = seed, size
        self._parts: list[_Part] = []
        self._lowest = -np.inf
        self._campaigns: Mapping[str, Campaign] = {}
        self._auctions: list[Auction] | None = None
        self._suspended: frozenset[str] = frozenset()

    def suspend(self, items: frozenset[str]) -> None:
        """These, and no others, cannot be boosted in its auctions."""
        if items != self._suspended:
            self._suspended, self._auctions = items, None

    def add(
        self,
        policy: Policy,
        batch: Batch,
        times: Floats,
        matches: Mapping[Formula, Mask] | None = None,
    ) -> None:
        luck = uniform(batch.request_keys, self._seed, Purpose.CLUSTER)
        priorities = times / _MEMORY - np.log(-np.log(luck + 1e-300))
        if (keep := priorities >= self._lowest).any():
            self._parts.append(_Part(policy, batch, priorities, dict(matches or {})).kept(keep))
            self._auctions = None
        if len(self._parts) > 200 or sum(len(p.batch) for p in self._parts) > 2 * self._size:
            self._trim()

    def auctions(self, campaigns: Mapping[str, Campaign]) -> list[Auction]:
        """Their weights add up to 1. Requests that lack a campaign's columns are left out."""
        if self._auctions is None or campaigns != self._campaigns:
            self._campaigns = dict(campaigns)
            self._trim()
            parts = [
                part
                for part in self._parts
                if all(can_claim(c, part.policy, part.batch) for c in campaigns.values())
            ]
            total = sum(part.batch.weights.sum() for part in parts)
            weighted = (replace(p.batch, weights=p.batch.weights / total) for p in parts)
            batches = (with_suspended(batch, self._suspended) for batch in weighted)
            self._auctions = [
                Auction(part.policy, batch, self._campaigns, matches=part.matches)
                for part, batch in zip(parts, batches, strict=True)
            ]
        return self._auctions

    def _trim(self) -> None:
        if not self._parts:
            return
        priorities = np.concatenate([part.priorities for part in self._parts])
        order = np.argsort(-priorities)[: self._size]
        rows = np.cumsum(np.concatenate([part.batch.sizes for part in self._parts])[order])
        order = order[: max(int(np.searchsorted(rows, MOST_ROWS, side="right")), 1)]
        if len(order) < len(priorities):
            self._lowest = priorities[order[-1]]
        groups: list[list[_Part]] = []
        for part in self._parts:
            if (keep := part.priorities >= self._lowest).any():
                group = next((g for g in groups if g[0].is_like(part)), None)
                if group is None:
                    groups.append(group := [])
                group.append(part.kept(keep))
        self._parts = [self._merged(group) for group in groups]

    def _merged(self, group: Sequence[_Part]) -> _Part:
        """The first is the sample as it was. The others may be many and small."""
        halves = [group[0], _Part.of(group[1:])] if group[1:] else group
        return _Part.of([part.matching(self._campaigns.values()) for part in halves])


def _widths(columns: Columns) -> dict[str, int]:
    return {name: vectors.table.shape[1] for name, vectors in columns.vectors.items()}
