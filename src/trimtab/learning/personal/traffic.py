"""The requests that explored, checked, with their states and the weights that they drew."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.batch import Batch
from trimtab.data.shards import ThreadShards
from trimtab.evaluation.replay import CLUSTERS, clusters_of

R = TypeVar("R")
_CHECKING_SHARE = 0.15


@dataclass(frozen=True)
class Box:
    """The explored range of each weight. Learning sees it as the unit cube, as *actions*."""

    names: tuple[str, ...]
    low: Floats
    high: Floats

    def weights(self, actions: np.ndarray) -> dict[str, Floats]:
        return dict(zip(self.names, (self.low + (self.high - self.low) * actions).T, strict=True))

    def mean(self, actions: np.ndarray) -> dict[str, float]:
        """The mean weights of some actions, or those of one."""
        return {name: float(np.mean(values)) for name, values in self.weights(actions).items()}

    def steered(self, batch: Batch, actions: np.ndarray) -> Batch:
        """With one action for all requests, or one for each, in the weights' columns."""
        weights = self.weights(np.broadcast_to(actions, (len(batch), len(self.names))))
        return batch.with_numbers({name: batch.per_row(w) for name, w in weights.items()})


@dataclass(frozen=True)
class Traffic:
    """Arrays have a row per request, in the order of the batches."""

    batches: list[Batch]
    state: np.ndarray
    features: np.ndarray
    actions: Floats
    importance: Floats
    """The density of a uniform draw from the box, over that of the logged draw."""

    def __len__(self) -> int:
        return len(self.state)

    def map(self, work: Callable[..., R], *per_request: np.ndarray) -> list[R]:
        """`work(batch, ...)` for each batch, with its own rows of the arrays."""
        cuts = np.cumsum([len(batch) for batch in self.batches])[:-1]
        parts = zip(self.batches, *(np.split(array, cuts) for array in per_request), strict=True)
        return ThreadShards(list(parts)).map(lambda part: work(*part))

    def gather(self, work: Callable[..., np.ndarray], *per_request: np.ndarray) -> np.ndarray:
        return np.concatenate(self.map(work, *per_request))

    def changed(self, work: Callable[..., Batch], *per_request: np.ndarray) -> "Traffic":
        return replace(self, batches=self.map(work, *per_request))

    @cached_property
    def weights(self) -> Floats:
        """How many requests each stands for."""
        return np.concatenate([batch.weights for batch in self.batches])

    @cached_property
    def clusters(self) -> Ints:
        return np.concatenate([clusters_of(batch.user_keys) for batch in self.batches])

    @cached_property
    def complete(self) -> Mask:
        """The rest get the fixed weights, as they will when served."""
        return np.asarray(np.isfinite(self.state).all(axis=1))

    def halves(self) -> tuple[Ints, Ints]:
        """Requests to train on, and those of other users that say when to stop."""
        checks = self.clusters < _CHECKING_SHARE * CLUSTERS
        training, checking = (np.flatnonzero(self.complete & side) for side in (~checks, checks))
        return training if len(training) else checking, checking if len(checking) else training
