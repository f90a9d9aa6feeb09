"""The weights under which the objectives' gradients come nearest to cancelling.

Without floors this is MGDA (Sener and Koltun, 2018), and with them PE-LTR (Lin et al., 2019).
"""

import numpy as np
from scipy.optimize import nnls

from trimtab.arrays import Floats

_RIDGE = 1e-12  # makes the answer unique, and even where gradients are equal or zero


def min_norm_weights(gram: Floats, floors: Floats | float = 0.0) -> Floats:
    """Minimises wᵀ·gram·w exactly, over w ≥ floors that add up to 1.

    The feasible weights are a smaller simplex. The point of a convex hull that is nearest to the
    origin is, up to scale, the answer to a non-negative least-squares problem.
    """
    count = len(gram)
    least = np.broadcast_to(floors, count)
    corners = least[:, None] + (1 - least.sum()) * np.eye(count)
    values, vectors = np.linalg.eigh(gram / (np.trace(gram) or 1))
    root = np.sqrt(values.clip(0) + _RIDGE)[:, None] * vectors.T
    shares, _ = nnls(np.vstack([root @ corners, np.ones(count)]), np.eye(count + 1)[-1])
    return corners @ shares / shares.sum()
