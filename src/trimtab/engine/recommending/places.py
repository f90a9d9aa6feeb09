"""The items that have a guaranteed place in recall: live campaigns', and the programme's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trimtab.arrays import Ints
from trimtab.data import names
from trimtab.data.hashing import hash_labels
from trimtab.data.shop import Catalogue
from trimtab.engine.attributes import Attributes
from trimtab.engine.campaigns.columns import Cells
from trimtab.engine.campaigns.noticeboard import Noticeboard
from trimtab.engine.campaigns.stored import Booked
from trimtab.formula import column_names, holds


class Places:
    """A campaign's items are those that it selects by the items table alone. A cap has none."""

    def __init__(
        self, catalogue: Catalogue, items: Attributes | None, booked: Mapping[str, Booked]
    ) -> None:
        self._catalogue, listing = catalogue, _Listing(catalogue, items)
        self._selected = {
            name: np.flatnonzero(holds(each.campaign.item_test, Cells(listing))).astype(np.int32)
            for name, each in booked.items()
            if each.campaign.goal.kind != "cap"
            and all(column in listing for column in column_names(each.campaign.item_test))
        }
        self._known: tuple[object, object, dict[str, Ints], Ints | None] = None, None, {}, None

    def at(self, board: Noticeboard, scene: str, moment: float) -> list[Ints]:
        directives, bids, booked = board.directives, board.programme.bids, board.booked
        if directives.paused or not (self._selected or bids):
            return []
        known = self._known
        if known[0] is not directives or known[1] is not bids:
            barred, new = self._catalogue.codes(directives.suspended), None
            if bids:
                is_bid = np.isin(hash_labels(self._catalogue.ids), bids.keys)
                new = np.flatnonzero(is_bid).astype(np.int32)
            allowed = {name: own[~np.isin(own, barred)] for name, own in self._selected.items()}
            known = self._known = directives, bids, allowed, new
        found = [
            own
            for name, own in known[2].items()
            if (each := booked.get(name))
            and each.campaign.period[0] <= moment < each.campaign.period[1]
            and scene in (each.campaign.scenes or [scene])
        ]
        if bids and known[3] is not None and scene in (bids.scenes or [scene]):
            found.append(known[3])
        return found


class _Listing:
    """The whole catalogue, as if it were one request's candidates."""

    def __init__(self, catalogue: Catalogue, items: Attributes | None) -> None:
        self.items: list[str] = catalogue.ids.tolist()
        self._table = items

    def __contains__(self, name: str) -> bool:
        return name == names.ITEM or name in (self._table or ())

    def cells(self, name: str) -> Sequence[Any]:
        if name == names.ITEM or not self._table:
            return self.items
        return self._table.cells(name, self._table.places(self.items))
