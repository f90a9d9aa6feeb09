"""Each user's actions in order."""

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.data.shop import Shop
from trimtab.data.shop.shop import USER


def in_order(shop: Shop, random: np.random.Generator) -> pl.DataFrame:
    """A basket's lines are shuffled: their order says nothing, and by ID it would mislead."""
    shop.require_times("following a user from item to item")
    actions = shop.actions
    return actions[random.permutation(len(actions))].sort(
        USER, names.TIMESTAMP, maintain_order=True
    )
