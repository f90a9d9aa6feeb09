"""The graph of items that were met close together in a visit."""

import numpy as np
from scipy.sparse import coo_array

from trimtab.arrays import Floats, Ints
from trimtab.data import names
from trimtab.data.shop import Shop
from trimtab.data.shop.shop import ITEM, USER
from trimtab.recall.sequences import in_order


def meetings(shop: Shop, gap: float, window: int, random: np.random.Generator) -> Ints:
    """Rows of two different items, `window` steps apart at most. A longer `gap` ends a visit."""
    actions = in_order(shop, random)
    users, items, times = (actions[name].to_numpy() for name in (USER, ITEM, names.TIMESTAMP))
    visits = np.append(0, np.cumsum((np.diff(users) != 0) | (np.diff(times) > gap)))[: len(items)]
    pairs = []
    for step in range(1, window + 1):
        together = (visits[step:] == visits[:-step]) & (items[step:] != items[:-step])
        pairs.append(np.stack([items[:-step][together], items[step:][together]], axis=1))
    return np.concatenate(pairs)


def neighbourhoods(
    pairs: Ints, prices: Floats, tau: float, most: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """Each item's `most` most often met neighbours, and their shares in its aggregate.

    A share goes by count × exp(−|ln price − ln price′| / τ), and is 0 in an unused place.
    """
    count, both = len(prices), np.concatenate([pairs, pairs[:, ::-1]])
    edges = coo_array((np.ones(len(both), np.float32), both.T), (count, count)).tocsr().tocoo()
    order = np.lexsort((random.random(edges.nnz) - edges.data, edges.row))
    item, other, counts = edges.row[order], edges.col[order], edges.data[order]
    place = np.arange(len(item)) - np.searchsorted(item, item)
    item, other, counts, place = (column[place < most] for column in (item, other, counts, place))
    neighbours, logs = np.zeros((count, most), np.int64), np.full((count, most), -np.inf)
    neighbours[item, place] = other
    logs[item, place] = (
        np.log(counts) - np.nan_to_num(np.abs(np.log(prices[item] / prices[other]))) / tau
    )
    # In logs until here, so that a small τ does not round a whole row to nothing.
    weights = np.exp(logs - logs.max(axis=1, keepdims=True, initial=-1e300))
    return neighbours, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
