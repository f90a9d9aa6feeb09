"""What the site and each category get from their traffic, and what boosts take from that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.engine.campaigns.joining import constant
from trimtab.engine.campaigns.logged import LogBatches, weights_of, were_shuffled
from trimtab.engine.inspection.messages import Efficiency, Rates
from trimtab.traffic.auction import Auction, Outcome

_COUNTS = {
    "impressions": pl.col(names.TYPE).eq("impression").sum(),
    "clicks": pl.col(names.TYPE).eq("click").sum(),
    "orders": pl.col(names.TYPE).eq("order").sum(),
    "sales": pl.col(names.VALUE).filter(pl.col(names.TYPE) == "order").sum(),
}
_Values = np.ndarray
"""Pages, their value as served, and their value with no boost."""


def efficiency(
    events: pl.DataFrame,
    lots: Iterable[pl.DataFrame],
    batches: LogBatches,
    categories: Mapping[str, str],
) -> Efficiency:
    """`categories` are by item."""
    values = _page_values(lots, batches, categories)
    known = pl.DataFrame(
        [list(categories), list(categories.values())],
        dict.fromkeys([names.ITEM, names.CATEGORY], pl.String),
        orient="col",
    )
    events = events.select(names.ITEM, names.TYPE, names.VALUE, names.TIMESTAMP)
    grouped = events.join(known, names.ITEM).group_by(names.CATEGORY).agg(**_COUNTS)
    counts = {category: own for category, *own in grouped.iter_rows()}
    rows = [
        _rates(category, counts.get(category, [0, 0, 0, 0.0]), values.get(category, np.zeros(3)))
        for category in sorted({*counts, *values} - {""})
    ]
    site = _rates(None, events.select(**_COUNTS).row(0), sum(values.values(), np.zeros(3)))
    since = events.select(pl.col(names.TIMESTAMP).min()).item()
    return Efficiency(site, sorted(rows, key=lambda row: -row.impressions), since)


def _rates(category: str | None, counts: Iterable[float], values: _Values) -> Rates:
    impressions, clicks, orders, sales = counts
    pages, served, natural = values.tolist()
    kept = 1 - (natural - served) / abs(natural) if natural else None
    return Rates(category, int(impressions), int(clicks), int(orders), sales, int(pages), kept)


def _page_values(
    lots: Iterable[pl.DataFrame], batches: LogBatches, categories: Mapping[str, str]
) -> dict[str, _Values]:
    """A page belongs to the category of the item that would lead it, as for the stop-loss."""
    found: dict[str, _Values] = defaultdict(lambda: np.zeros(3))
    for lot in lots:
        is_ours = constant(lot, names.STANDS_FOR).is_null().to_numpy()
        for policy, places in batches.by_policy(lot, is_ours & ~were_shuffled(lot)):
            logged = batches.whole(lot[places], policy, weights_of(lot[places]))
            auction = Auction(policy, logged.batch, {})
            outcomes = Outcome.shown_as(auction, logged.pages), auction.natural
            served, natural = (outcome.per_request(auction.scores) for outcome in outcomes)
            pages = auction.natural.pages
            leading = pages.positions == 1
            leaders = auction.batch.items[pages.rows[leading]].strings()
            for item, request in zip(leaders, pages.requests[leading], strict=True):
                found[categories.get(item, "")] += 1, served[request], natural[request]
    return found
