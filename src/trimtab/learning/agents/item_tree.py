"""A balanced tree over items, in which those that are alike share a branch."""

from typing import Literal

import numpy as np

from trimtab.arrays import Floats, Ints

Method = Literal["pca", "kmeans"]
_ROUNDS = 8


def fan_of(items: int, depth: int) -> int:
    """The fewest children a node with which every item has a leaf."""
    fan = round(items ** (1 / depth))
    return fan + (fan**depth < items)


def leaves_of(vectors: Floats, depth: int, method: Method, random: np.random.Generator) -> Ints:
    """Each item's leaf, whose digits in base `fan_of` are its path. Siblings differ by one item."""
    fan, leaves = fan_of(len(vectors), depth), np.zeros(len(vectors), np.int64)
    for _ in range(depth):
        order = np.argsort(leaves, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1):
            children: Ints = np.arange(len(rows))
            if len(rows) > fan:
                points = vectors[rows] - vectors[rows].mean(axis=0)
                children = (
                    _by_pca(points, fan) if method == "pca" else _by_means(points, fan, random)
                )
            leaves[rows] = leaves[rows] * fan + children
    return leaves


def _by_pca(points: Floats, fan: int) -> Ints:
    axis = np.linalg.eigh(points.T @ points)[1][:, -1]
    return np.argsort(np.argsort(points @ axis, kind="stable")) * fan // len(points)


def _by_means(points: Floats, fan: int, random: np.random.Generator) -> Ints:
    """Each centre in turn takes its share: the free points that most prefer it to later ones."""
    centres, nearest = points[:0], np.full(len(points), np.inf)
    for _ in range(fan):  # far apart, as in k-means++
        centre = points[np.argmax(nearest * random.exponential(size=len(points)))]
        centres = np.vstack([centres, centre])
        nearest = np.minimum(nearest, np.square(points - centre).sum(axis=1))
    children, sizes = np.zeros(len(points), int), np.bincount(np.arange(len(points)) % fan)
    for _ in range(_ROUNDS):
        distances = np.square(centres).sum(axis=1) - 2 * points @ centres.T
        later = np.minimum.accumulate(distances[:, ::-1], axis=1)[:, ::-1]
        free = np.arange(len(points))
        for child, size in enumerate(sizes[:-1]):
            regret = distances[free, child] - later[free, child + 1]
            mine, free = np.split(free[np.argpartition(regret, size)], [size])
            children[mine], centres[child] = child, points[mine].mean(axis=0)
        children[free], centres[-1] = fan - 1, points[free].mean(axis=0)
    return children
