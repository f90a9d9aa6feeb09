"""The programme's boosts for one live request, as `Plan.boosts` gives them for a batch."""

from collections.abc import Callable, Collection

import msgspec
import numpy as np
from msgspec.structs import replace

from trimtab.arrays import Floats, Ints, Keys
from trimtab.data import names
from trimtab.data.cells import to_label
from trimtab.data.hashing import hash_labels
from trimtab.engine.candidates import Candidates
from trimtab.engine.cells import numbers
from trimtab.ranking.page import Page
from trimtab.traffic.books.index import paired
from trimtab.traffic.programme.plan import BID, Plan

Scored = Callable[[], tuple[Ints, Floats]]
"""Gives the rows that may take a slot, and their scores."""
_YES = np.ones(1, bool)


class Bids:
    def __init__(self, content: bytes, barred: Collection[str]) -> None:
        """`barred` items lose their bids, guarantees and places, whatever the plan says."""
        plan = msgspec.msgpack.decode(content, type=Plan)
        own = np.frombuffer(plan.bids, BID)
        kept = own[~np.isin(own["key"], hash_labels(np.array(list(barred), object)))]
        plan = self._plan = replace(plan, bids=kept.tobytes())
        listed = [place for place in plan.reserved.items if place.item_id not in barred]
        self.reserved = replace(plan.reserved, items=listed)
        # No request should wait for tables to be unpacked, or for a kernel to be loaded.
        items, user, _ = self._bids(Candidates("r", {names.ITEM: ["a"]}, None, names.ITEM), None)
        plan.placed(np.array([0, 1]), np.zeros(1), np.ones(1), items, user, Page(1), _YES)

    def boosts(
        self, candidates: Candidates, user_id: str | None, page: Page, scored: Scored
    ) -> Floats | None:
        """The parts of `Boosts`, a row each. None if no candidate is boosted."""
        plan = self._plan
        if not plan.bids or (plan.scenes and candidates.constants[names.SCENE] not in plan.scenes):
            return None
        items, user, bids = self._bids(candidates, user_id)
        reserved = np.zeros(len(bids), bool)
        if (name := names.PROGRAMME_PLACE) in candidates:
            reserved = numbers(candidates.cells(name), f"candidates.{name}") > 0
        if not (bids.any() or reserved.any()):
            return None
        (rows, scores), boosts = scored(), np.zeros((4, len(bids)))
        offsets = np.array([0, len(rows)])
        placed = plan.placed(offsets, scores, bids[rows], items[rows], user, page, reserved[rows])
        for part, amounts in zip(boosts, vars(placed).values(), strict=True):
            if amounts is not None:
                part[rows] = amounts
        return boosts if boosts.any() else None

    def _bids(self, candidates: Candidates, user_id: str | None) -> tuple[Keys, Keys, Floats]:
        request, by = candidates.request_id, self._plan.by
        node = (to_label(candidates.cells(name)[0], name) for name in (names.SCENE, by))
        keys = hash_labels(np.array([request, user_id or request, *node, *candidates.ids], object))
        items, user, nodes = keys[4:], keys[1:2], paired(keys[2:3], keys[3:4])
        offsets = np.array([0, len(items)])
        return items, user, self._plan.bids_for(offsets, items, keys[:1], user, nodes, _YES)
