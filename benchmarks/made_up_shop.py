"""Events and items of a made-up shop whose users keep to a few categories and a level of price."""

import numpy as np
import polars as pl

START, DAY = 1_750_000_000.0, 86_400
_SHELF = 40


def made_up_shop(items, users, visits, seed, days=40):
    """A visit has about five clicks among 40 like items, and a quarter of them end in an order."""
    random = np.random.default_rng(seed)
    shelves = items // _SHELF
    prices = np.exp(random.normal(3, 0.8, items)).round(2) + 0.5
    appeal, quality = random.normal(0, 1, (2, items))
    favourites = random.integers(shelves, size=(users, 3))
    levels = random.normal(3, 0.6, users)
    user = random.integers(users, size=visits)
    shelf = favourites[user, random.integers(3, size=visits)]
    seen = shelf[:, None] * _SHELF + np.arange(_SHELF)
    fit = appeal[seen] - 1.5 * np.abs(np.log(prices[seen]) - levels[user, None])
    picks = np.argsort(-fit - random.gumbel(size=seen.shape), axis=1)[:, :8]
    visit, step = np.nonzero(np.arange(8) < random.integers(2, 9, visits)[:, None])
    item = seen[visit, picks[visit, step]]
    clicks = pl.DataFrame(
        {
            "user_id": [f"u{each}" for each in user[visit]],
            "item_id": [f"i{each}" for each in item],
            "type": "click",
            "timestamp": START + random.integers(days * DAY, size=visits)[visit] + 40.0 * step,
        }
    )
    odds = quality[item] - 1.2 - 0.3 * (np.log(prices[item]) - 3)
    orders = clicks.filter(random.logistic(size=len(item)) < odds).with_columns(
        type=pl.lit("order"), timestamp=pl.col("timestamp") + 20
    )
    table = pl.DataFrame(
        {
            "item_id": [f"i{each}" for each in range(items)],
            "price": prices,
            "category": [f"c{each // _SHELF % 200}" for each in range(items)],
            "stock": 5,
        }
    )
    return pl.concat([clicks, orders]), table
