"""Stand-ins for categories, in a shop that has none: clusters of item embeddings."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.sparse import diags_array

from trimtab.arrays import Ints
from trimtab.data.vectors import Matrix, Vectors
from trimtab.errors import InputError, suggestion
from trimtab.recall.channel import Materials
from trimtab.recall.index import EMBEDDINGS, VECTOR
from trimtab.recall.pairs import action_matrix

_FACTORS, _POWER_STEPS = 32, 4


def clusters(materials: Materials, count: int, channel: str | None) -> Ints:
    """Each item's, numbered from 0 without gaps."""
    random = np.random.default_rng(materials.seed)
    if channel is None:
        embeddings = _factors(materials, random)
    elif EMBEDDINGS in materials.built.get(channel, {}):
        embeddings = materials.built[channel][EMBEDDINGS][VECTOR].to_numpy()
    else:
        known = [name for name, tables in materials.built.items() if EMBEDDINGS in tables]
        raise InputError(
            f"embeddings: no earlier channel '{channel}' has any. {suggestion(channel, known)}"
        )
    directions = Vectors.of(embeddings).table[1:]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of an empty cluster
        _, labels = kmeans2(directions, min(count, len(directions)), minit="points", rng=random)
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def _factors(materials: Materials, random: np.random.Generator) -> Matrix:
    """The leading singular vectors of users by items, both scaled by the root of their degree."""
    matrix = action_matrix(materials.shop).astype(np.float32)
    users, items = (diags_array(np.maximum(matrix.sum(axis), 1) ** -0.5) for axis in (1, 0))
    matrix = users @ matrix @ items
    factors = random.standard_normal((matrix.shape[1], _FACTORS), np.float32)
    for _ in range(_POWER_STEPS):
        factors = matrix.T @ (matrix @ np.linalg.qr(factors)[0])
    return factors
