"""The items that have a guaranteed place in recall: live campaigns', and the programme's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data import names
from trimtab.data.shop import Catalogue
from trimtab.engine.attributes import Attributes
from trimtab.engine.campaigns.columns import Cells
from trimtab.engine.campaigns.noticeboard import Noticeboard
from trimtab.engine.campaigns.stored import Booked
from trimtab.formula import column_names, holds
from trimtab.recall.query import NO_ITEMS, Query
from trimtab.traffic.programme.places import Reserved, drawn

_RECENT = 5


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
        self._known: tuple[object, dict[str, Ints]] = None, {}
        self._listed: tuple[Reserved, Ints, Floats] = Reserved(), NO_ITEMS, np.zeros(0)

    def at(self, board: Noticeboard, scene: str, moment: float) -> list[Ints]:
        """The items of each live campaign."""
        directives, booked = board.directives, board.booked
        if directives.paused or not self._selected:
            return []
        known = self._known
        if known[0] is not directives:
            barred = self._catalogue.codes(directives.suspended)
            allowed: dict[str, Ints] = {
                name: own[~np.isin(own, barred)] for name, own in self._selected.items()
            }
            known = self._known = directives, allowed
        return [
            own
            for name, own in known[1].items()
            if (each := booked.get(name))
            and each.campaign.period[0] <= moment < each.campaign.period[1]
            and scene in (each.campaign.scenes or [scene])
        ]

    def of_programme(self, board: Noticeboard, scene: str, query: Query, allowed: Mask) -> Ints:
        """Drawn from the anchor's category, or else from those of the user's latest clicks and
        searches. To a stranger, all are as relevant."""
        bids, catalogue = board.programme.bids, self._catalogue
        if not (bids and bids.reserved.items and scene in (bids.reserved.scenes or [scene])):
            return NO_ITEMS
        plan, codes, shares = self._listed
        if plan is not bids.reserved:
            plan = bids.reserved
            codes = np.array([catalogue.code_of.get(p.item_id, -1) for p in plan.items], np.int32)
            codes, shares = codes[codes >= 0], np.array([p.share for p in plan.items])[codes >= 0]
            self._listed = plan, codes, shares
        categories, recent = catalogue.category.codes, query.recent[:_RECENT]
        topics = np.r_[categories[recent[recent >= 0]], query.searched[:_RECENT]]
        topics = categories[[query.anchor]] if query.anchor >= 0 else topics
        own = allowed[codes] & (np.isin(categories[codes], topics) | (not len(topics)))
        keys = np.array([query.seed], np.uint64), codes[own].astype(np.uint64)
        return codes[own][drawn(*keys, shares[own], plan.places)[1]]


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
