"""The volume that a set of trade-offs dominates."""

import numpy as np

from trimtab.arrays import Floats


def hypervolume(points: Floats) -> float:
    """Of the union of the boxes between the origin and each row. Higher is better on every axis."""
    points = points[(points > 0).all(axis=1)]
    if not len(points) or points.shape[1] == 1:
        return float(points.max(initial=0))
    points = points[np.argsort(-points[:, 0])]
    depths = -np.diff(points[:, 0], append=0)
    return float(sum(d * hypervolume(points[: n + 1, 1:]) for n, d in enumerate(depths)))
