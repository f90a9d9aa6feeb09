"""The campaigns' shop, with a table of its items, a programme, and users who click and order."""

import numpy as np
import polars as pl

import trimtab
from tests.engine.campaigns.shop import ITEMS, SETTINGS, is_new, request

NAMES = {"i0": "=HYPERLINK(1) <b>bold</b>"}
TABLE = pl.DataFrame(
    {
        "item_id": item,
        "name": NAMES.get(item, f"Thing {n}"),
        "is_new": int(is_new(item)),
        "category": f"c{n % 2}",
        "price": 10.0 + n % 7,
        "stock": 500,
    }
    for n, item in ((n, f"i{n}") for n in range(ITEMS))
)
NEW = TABLE.filter(is_new=1)["item_id"].to_list()
PROGRAMME = {
    "budget": {"impressions": 100_000},
    "admission": {"potential": 1.0},
    "breakers": {"lookalike": False, "probabilistic": False},
}


def replaying(state, **options):
    return trimtab.Engine(
        SETTINGS, state, "event", housekeeping=False, **{"items": TABLE} | options
    )


def browse(site, first, count, start, seconds, **options):
    """Evenly over the time. Returns the pages, and the events, which are sent after each page."""
    pages, events = [], []
    for number in range(first, first + count):
        timestamp = start + seconds * (number - first) / count
        page = site.rank(**request(number, timestamp), context={"query": "socks"}, **options)
        luck = np.random.default_rng([1001, number]).random(len(page.items))
        common = {"request_id": page.request_id, "timestamp": timestamp}
        own = [
            {"event_id": f"{kind}-{number}-{item}", "type": kind, "item_id": item} | common
            for kind, rate in (("click", 0.3), ("order", 0.05))
            for item, draw in zip(page.items, luck, strict=True)
            if draw < rate
        ]
        pages, events = [*pages, page], events + own
        if number % 20 == 19:
            site.events(events[-200:])
    site.events(events)
    return pages, events
