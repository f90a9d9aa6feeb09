"""A balanced tree over items, in which those that are alike share a branch."""

from typing import Literal

import numpy as np
from scipy.sparse import coo_array

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Episodes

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
            children = np.arange(len(rows))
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


def item_vectors(episodes: Episodes, width: int, random: np.random.Generator) -> Floats:
    """`[code, width]`: the factors of users' rewards, and of items' traits, by a randomised SVD."""
    users = np.unique(episodes.users, return_inverse=True)[1][episodes.episode]
    shown, rewards = episodes.shown, episodes.steps.rewards
    places = shown.ravel(), np.repeat(users, shown.shape[1])
    size = episodes.world.codes, users.max() + 1
    table = coo_array((rewards.ravel().astype(float), places), size).tocsr()
    table.data = np.sign(table.data) * np.log1p(np.abs(table.data) / np.abs(table.data).mean())
    traits = episodes.world.traits
    basis = random.standard_normal((size[0], width + 8))
    for _ in range(4):
        basis = np.linalg.qr(table @ (table.T @ basis))[0]
    seen = table.T @ basis
    factors = basis @ _axes(seen.T @ seen, width, power=0.25)
    # By direction alone, or the tree would only tell popular items from rare ones.
    joined = np.hstack([_unit(factors), 0.5 * _unit(traits)])
    return _unit(joined @ _axes(joined.T @ joined, width, power=0))


def _axes(square: Floats, count: int, power: float) -> Floats:
    """Its `count` main eigenvectors, scaled by a power of their eigenvalues; then zeros."""
    values, axes = np.linalg.eigh(square)
    found = (axes * np.maximum(values, 0) ** power)[:, ::-1][:, :count]
    return np.pad(found, ((0, 0), (0, count - found.shape[1])))


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
