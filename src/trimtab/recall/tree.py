"""The likeliest leaves of a tree that has a softmax at each node."""

import numpy as np
import polars as pl
from scipy.special import log_softmax

from trimtab.arrays import Floats, Ints
from trimtab.data.vectors import Matrix
from trimtab.recall.index import VECTOR

TREE, LEVEL, ITEM = "tree", "level", "item"
"""A complete tree, level by level, without its root. Node `n` has the children from `n * fan`.

`item` is the place of a leaf's item, or of any beneath a node; -1 where there is none.
"""


class Tree:
    def __init__(self, table: pl.DataFrame) -> None:
        levels = table.partition_by(LEVEL)
        fan = len(levels[0])
        self._items = [level[ITEM].to_numpy().reshape(-1, fan) for level in levels]
        self._vectors = [
            np.ascontiguousarray(level[VECTOR].to_numpy()).reshape(len(level) // fan, fan, -1)
            for level in levels
        ]

    def likeliest(self, state: Matrix, count: int) -> tuple[Ints, Floats]:
        """Items and the logarithms of their chances, best first, by a beam of `count` nodes."""
        nodes, chances = np.zeros(1, int), np.zeros(1)
        for vectors, items in zip(self._vectors, self._items, strict=True):
            logits = np.where(items[nodes] >= 0, vectors[nodes] @ state, -np.inf)
            chances = (chances[:, None] + log_softmax(logits, axis=1)).ravel()
            best = np.argpartition(-chances, min(count, len(chances)) - 1)[:count]
            best = best[chances[best] > -np.inf]
            parents, children = np.divmod(best, items.shape[1])
            nodes, chances = nodes[parents] * items.shape[1] + children, chances[best]
        order = np.argsort(-chances, kind="stable")
        return self._items[-1].ravel()[nodes[order]], chances[order]
