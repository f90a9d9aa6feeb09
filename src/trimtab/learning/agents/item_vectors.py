"""A first vector for each item, so that an agent need not learn from rewards which are alike."""

import numpy as np
from scipy.sparse import coo_array

from trimtab.arrays import Floats
from trimtab.data.episodes import Episodes


def item_vectors(episodes: Episodes, width: int, random: np.random.Generator) -> Floats:
    """`[code, width]`: the factors of users' rewards, and of items' traits, by a randomised SVD."""
    users = np.unique(episodes.users, return_inverse=True)[1][episodes.episode]
    shown, rewards = episodes.shown, episodes.steps.rewards
    places = shown.ravel(), np.repeat(users, shown.shape[1])
    size = episodes.world.codes, users.max() + 1
    table = coo_array((rewards.ravel().astype(float), places), size).tocsr()
    table.data = np.sign(table.data) * np.log1p(np.abs(table.data) / np.abs(table.data).mean())
    traits = episodes.world.traits.astype(float)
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
