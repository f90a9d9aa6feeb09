"""How long the console's pages take on a real server with many items enrolled."""

import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

import trimtab
from benchmarks.servers import serving

SETTINGS = '[data]\nitems = "items.parquet"\n[scenes.default]\nscore = "pctr * pcvr"\nslots = 10\n'
PAGES = (
    "",
    "/campaigns",
    "/book",
    "/products",
    "/products?sort=merit&page=1000",
    "/products?stage=testing&search=thing+77",
    "/products/item?id=0",
    "/products/upload",
    "/products/settings",
    "/policies",
    "/why",
    "/audit",
)
START, HOUR = 1_780_272_000.0, 3_600.0
_ROUNDS, _REQUESTS, _CANDIDATES = 3, 300, 100


def slowest_page(items=100_000, seed=0):
    """Each page is fetched once after each of a few control steps, which void what workers keep.

    `slowest_page_seconds` is the largest of the pages' medians. `first_page_seconds` is the
    longest of all, from a worker that has yet to read the table of items. `live_step_seconds` is
    the median wait for a whole step: reading the log, deciding, saving and publishing.
    """
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _catalogue(items, random).write_parquet(folder / "items.parquet")
        (settings := folder / "serve.toml").write_text(SETTINGS)
        with (
            serving(folder / "state", settings, "--clock", "event") as server,
            trimtab.Client(server.url, timeout=300, admin_token=server.admin_token) as client,
        ):
            client.start_programme({"budget": {"impressions": 1_000_000}})
            client.direct("enrol", range(items))
            steps, times = [], {page: [] for page in PAGES}
            for hour in range(_ROUNDS + 1):
                steps.append(_traffic(client, hour, items, random))
                for page, own in times.items() if hour else ():
                    own.append(_seconds(server, page))
            assert client.programme().stages["testing"] > 0.9 * items
    slowest = max(times, key=lambda page: median(times[page]))
    return {
        "slowest_page": f"/console{slowest}",
        "slowest_page_seconds": median(times[slowest]),
        "first_page_seconds": max(map(max, times.values())),
        "live_step_seconds": median(steps[1:]),
    }


def _catalogue(items, random):
    """A tenth as many again are established."""
    size, number = items + items // 10, pl.col("item_id")
    columns = {
        "item_id": np.arange(size),
        "category": random.integers(50, size=size),
        "brand": random.choice(["north", "south", "east", "west"], size),
        "price": random.lognormal(3, 0.6, size).round(2),
        "stock": random.integers(500, size=size),
    }
    return pl.DataFrame(columns).with_columns(
        name=pl.format("Thing {}", number), is_new=(number < items).cast(pl.Int8)
    )


def _traffic(client, hour, items, random):
    """Returns the time of the hour's first request, which waits for a control step."""
    events, waits = [], []
    for number in range(_REQUESTS):
        ids = random.choice(items + items // 10, _CANDIDATES, replace=False)
        pctr, pcvr = random.uniform(0.02, 0.2, (2, _CANDIDATES))
        request, user = f"{hour}-{number}", str(random.integers(1_000))
        timestamp, began = START + HOUR * (hour + number / _REQUESTS), time.perf_counter()
        candidates = {"item_id": ids, "pctr": pctr, "pcvr": pcvr}
        page = client.rank(request, candidates, user_id=user, timestamp=timestamp)
        waits.append(time.perf_counter() - began)
        common = {"request_id": request, "timestamp": timestamp}
        events += [
            {"event_id": f"{kind} {request} {item}", "type": kind, "item_id": item} | common
            for item, luck in zip(page.items, random.random(len(page.items)), strict=True)
            for kind, rate in (("impression", 1), ("click", 0.1), ("order", 0.01))
            if luck < rate
        ]
    client.events(events)
    return waits[0]


def _seconds(server, page):
    headers = {"Authorization": f"Bearer {server.admin_token}"}
    began = time.perf_counter()
    with urlopen(Request(f"{server.url}/console{page}", headers=headers), timeout=300) as reply:
        reply.read()
    return time.perf_counter() - began
