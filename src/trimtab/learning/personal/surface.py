"""What each request's page would yield under any weights: replayed at a few, and interpolated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import product

import numpy as np
import torch
from scipy.stats import qmc

from trimtab.arrays import Floats
from trimtab.data.batch import Batch
from trimtab.evaluation.groups import EVERYONE
from trimtab.ranking.page import Page, Pages
from trimtab.tuning.totals import Term

_POINTS = {1: 8, 2: 16, 3: 32}
_DEGREES = {1: 4, 2: 3, 3: 3}


@dataclass(frozen=True)
class Heads:
    """What is added up over a page: a number for each term and group."""

    terms: Sequence[Term]
    page: Page

    @cached_property
    def overall(self) -> dict[str, int]:
        """The place of each metric's total over all groups."""
        starts = np.cumsum([0, *(len(term.grouping) for term in self.terms)])
        places = zip(self.terms, starts, strict=False)
        return {term.metric: int(at) for term, at in places if term.grouping == EVERYONE}

    def totals(self, batch: Batch, pages: Pages, rates: dict[str, Floats]) -> np.ndarray:
        """[request, head], from each metric's rate on every row."""
        exposure, found = self.page.exposure_at(pages.positions), []
        for term in self.terms:
            cells, groups = pages.requests, len(term.grouping)
            if term.grouping.by:
                cells = cells * groups + term.grouping.codes(batch.columns)[pages.rows]
            values = exposure * rates[term.metric][pages.rows]
            found.append(np.bincount(cells, values, len(batch) * groups).reshape(-1, groups))
        return np.hstack(found, dtype=np.float32)


@cache
def replayed_actions(weights: int) -> tuple[Floats, Floats]:
    """Evenly spread actions and the cube's corners, and the share of the cube that each has."""
    count = _POINTS.get(weights, 64)
    inner = qmc.Sobol(weights, scramble=False).random(count) + 0.5 / count
    corners = np.array(list(product((0.0, 1.0), repeat=weights)))
    shares = np.r_[np.ones(count), np.full(len(corners), 0.5 / len(corners))]
    return np.vstack([inner, corners]), shares / shares.sum()


@cache
def _exponents(weights: int) -> torch.Tensor:
    degree = _DEGREES.get(weights, 2)
    return torch.tensor([e for e in product(range(degree + 1), repeat=weights) if sum(e) <= degree])


def basis(actions: torch.Tensor) -> torch.Tensor:
    """[action, monomial]"""
    exponents, centred = _exponents(actions.shape[1]), 2 * actions - 1
    powers = [torch.ones_like(centred)]
    for _ in range(int(exponents.max())):
        powers.append(powers[-1] * centred)
    by_weight = torch.stack(powers).permute(2, 0, 1)
    return reduce(torch.mul, (own[e] for own, e in zip(by_weight, exponents.T, strict=True))).T


def plain_basis(actions: np.ndarray) -> np.ndarray:
    return basis(torch.tensor(np.atleast_2d(actions))).numpy()


def interpolated(totals: np.ndarray, weights: int) -> np.ndarray:
    """From [request, replayed action, head] to the least-squares [request, monomial, head]."""
    return np.linalg.pinv(plain_basis(replayed_actions(weights)[0])).astype(np.float32) @ totals


def at(surface: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[request, head], for an action per request."""
    return (plain_basis(actions.astype(surface.dtype))[:, None] @ surface)[:, 0]


def averaged(surface: np.ndarray, weights: int) -> np.ndarray:
    """[request, head], over uniform draws."""
    powers = _exponents(weights).numpy()
    return np.where(powers % 2, 0, 1 / (powers + 1)).prod(axis=1).astype(np.float32) @ surface
