"""Actions in time: their order, and their age."""

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.data.shop import Shop
from trimtab.data.shop.shop import USER
from trimtab.data.times import parse_duration
from trimtab.errors import InputError


def freshness(half_life: str) -> pl.Expr:
    """1 for the latest events. One wrong date, far ahead, must not make all the others ancient."""
    time = pl.col(names.TIMESTAMP)
    return 0.5 ** ((time.quantile(0.999) - time).clip(lower_bound=0) / parse_duration(half_life))


def check_half_life(half_life: str) -> None:
    if not parse_duration(half_life):
        raise InputError("half_life must be above zero")


def in_order(shop: Shop, random: np.random.Generator) -> pl.DataFrame:
    """A basket's lines are shuffled: their order says nothing, and by ID it would mislead."""
    shop.require_times("following a user from item to item")
    actions = shop.actions
    return actions[random.permutation(len(actions))].sort(
        USER, names.TIMESTAMP, maintain_order=True
    )
