"""A small shop with known rates, in which some users love new items and others avoid them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from trimtab.data.log import LogReader
from trimtab.data.spec import DataSpec
from trimtab.formula import Column

SIZE, SLOTS, USERS, HIGHEST = 8, 3, 3000, 3.0
EXPOSURE = 1 / np.log2(np.arange(SLOTS) + 2)


@dataclass(frozen=True)
class Shop:
    log: pl.DataFrame
    users: pl.DataFrame

    @classmethod
    def of(cls, requests=12_000, seed=0, taste=0.8, sloped=False):
        """With `sloped`, high weights are drawn more often than low ones."""
        random = np.random.default_rng(seed)
        liking, who = random.uniform(-1, 1, USERS), random.integers(USERS, size=requests)
        shape = requests, SIZE
        is_new = random.random(shape) < 0.4
        predicted = random.uniform(0.05, 0.4, shape) * np.where(is_new, 0.6, 1)
        rate = predicted * np.exp(taste * liking[who, None] * is_new)
        share = random.random(requests)
        share = (np.sqrt(1 + 8 * share) - 1) / 2 if sloped else share
        order = np.argsort(-predicted * (1 + HIGHEST * share[:, None] * is_new), axis=1)
        position = np.argsort(order, axis=1) + 1.0
        position[position > SLOTS] = np.nan
        ordered = np.where(
            position > 0, random.random(shape) < rate / np.log2(position + 1), np.nan
        )
        of_request = {
            "request_id": np.arange(requests),
            "user_id": who,
            "timestamp": 1.7e9 + 100_000.0 * np.arange(requests),
            "weight_new": HIGHEST * share,
            "weight_density": (0.5 + share if sloped else np.ones(requests)) / HIGHEST,
        }
        of_row = {
            "p": predicted,
            "is_new": is_new * 1,
            "rate": rate,
            "position": position,
            "ordered": ordered,
        }
        log = pl.DataFrame(
            {name: np.repeat(values, SIZE) for name, values in of_request.items()}
            | {name: values.ravel() for name, values in of_row.items()}
            | {"item_id": np.tile(np.arange(SIZE), requests)},
            nan_to_null=True,
        )
        regions = random.choice(["north", "south"], USERS)
        users = pl.DataFrame({"user_id": np.arange(USERS), "liking": liking, "region": regions})
        return cls(log, users)

    def goals(self, keep=("orders >= 0.97 * baseline",), data=None, **personalize):
        return {
            "data": {"candidates": self.log, "users": self.users, "holdout": 0.5} | (data or {}),
            "page": {"slots": SLOTS},
            "metrics": {
                "orders": {"expected": "p", "observed": "ordered"},
                "new_orders": {"expected": "p * is_new", "observed": "ordered * is_new"},
            },
            "goal": {"baseline": "p", "maximize": "new_orders", "keep": list(keep)},
            "personalize": {"score": "p * (1 + weight_new * is_new)"} | personalize,
        }

    def batch(self):
        numbers = map(Column, ("p", "is_new", "rate", "liking"))
        spec = DataSpec(self.log, users=self.users)
        return LogReader(spec).read(numbers, map(Column, ("region", "user_id"))).batch

    @staticmethod
    def truth(policy, batch):
        """Expected orders and new orders per request."""
        pages = policy.rank(batch).pages
        shown = batch.columns[pages.rows]
        orders = EXPOSURE[pages.positions - 1] * shown.number("rate")
        return np.array([orders.sum(), orders @ shown.number("is_new")]) / len(batch)


@pytest.fixture(scope="session")
def shop_of():
    return Shop.of


@pytest.fixture(scope="session")
def shop():
    return Shop.of()
