"""The marketplace's users as the callers of an engine or a server, which ranks their pages."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import polars as pl

from trimtab.arrays import Ints
from trimtab.data import names
from trimtab.engine.messages import MAX_EVENTS, RankReply
from trimtab.simulation.market import Arm, Booster, Market
from trimtab.simulation.market_site import MarketSite
from trimtab.simulation.offer import Offer
from trimtab.simulation.settings import SCENES, Scenario

_SENT = ("pctr", "pcvr", "is_new", "is_new_category", "discount", names.PRICE)


class Backend(Protocol):
    """An `Engine` or a `Client`."""

    def rank(
        self,
        request_id: str,
        candidates: Any,
        *,
        user_id: str,
        timestamp: float,
        scene: str,
        context: dict[str, Any] | None,
    ) -> RankReply: ...

    def events(self, events: Iterable[Mapping[str, Any]]) -> object: ...


class Visitors(Market):
    def __init__(self, scenario: Scenario, seed: int, origin: float) -> None:
        """`origin` is when the marketplace opens, on the backend's clock."""
        super().__init__(scenario, seed)
        self.site, self._to_come = MarketSite(self, origin=origin), pl.DataFrame()

    def visit(self, backend: Backend) -> None:
        """For one period. An event is reported in the period in which it happens."""
        self._backend = backend
        events = pl.concat([self._to_come, self.site.serve({}, {}).events], how="diagonal")
        is_due = events[names.TIMESTAMP] < self.site.now
        self._to_come = events.filter(~is_due)
        for lot in events.filter(is_due).iter_slices(MAX_EVENTS):
            backend.events(lot.to_dicts())

    def _rank(self, offer: Offer, arms: Sequence[Arm], booster: Booster | None) -> Ints:
        requests, of_row, queries = offer.requests, offer.of_row(), offer.of_request()["query"]
        columns = {name: of_row[name]().astype(float).round(6) for name in _SENT}
        spans = list(pairwise(offer.offsets.tolist()))
        pages = np.full((len(requests), max(scene.slots for scene in self.scenario.scenes)), -1)
        for at in np.argsort(requests["id"]).tolist():
            request, (start, stop) = requests[at], spans[at]
            items = self.world.item_ids.labels[offer.items[start:stop]].tolist()
            sent = {name: values[start:stop].tolist() for name, values in columns.items()}
            query = queries.label(at)  # type: ignore[union-attr]
            page = self._backend.rank(
                str(request["id"]),
                {names.ITEM: items, **sent},
                user_id=str(request["user"]),
                timestamp=self.site.origin + float(request["time"]),
                scene=SCENES[request["scene"]],
                context={"query": query} if query else None,
            )
            pages[at, : len(page.items)] = [start + items.index(item) for item in page.items]
        return pages
