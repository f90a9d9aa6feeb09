"""A course's rows as tensors, in groups that share a request, and the loss on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from trimtab.arrays import Ints
from trimtab.learning.predictors.encoding import Encoding
from trimtab.prediction.fitting import Course
from trimtab.prediction.predictor import Layout
from trimtab.prediction.predictors import network_rows

_WIDEST_GROUP = 32
_ROWS_A_HISTORY = 1.0
"""About how many rows cost as much as one history."""
_STEP = 100_000


@dataclass(frozen=True)
class Examples:
    """`[group, row, …]`. Rows that pad a group, or that a head must not learn from, weigh 0."""

    rows: int
    numbers: Tensor
    codes: Tensor
    rates: Tensor
    weights: Tensor
    requests: Tensor
    histories: Tensor

    @classmethod
    def of(
        cls, course: Course, taught: Sequence[Ints], layout: Layout, encoding: Encoding, device: str
    ) -> Self:
        """`taught` are the rows of each head."""
        described = course.inputs.described
        assert described
        rows = np.unique(np.concatenate(taught))
        rates, weights = np.zeros((2, len(rows) + 1, len(taught)), np.float32)
        for head, (lesson, own) in enumerate(zip(course.lessons.values(), taught, strict=True)):
            seen, at = lesson.labels.observed[own], np.searchsorted(rows, own)
            weight = lesson.weights[own] * seen.exposures
            rates[at, head] = seen.outcomes / seen.exposures / lesson.link.scale
            weights[at, head] = weight / weight.mean()
        requests, places = _grouped(np.searchsorted(rows, described.offsets))
        parts = [
            encoding.rows(torch.from_numpy(network_rows(layout, course.inputs, some)))
            for some in np.split(rows, range(_STEP, len(rows), _STEP))
        ]
        numbers, codes = (torch.cat(each)[places] for each in zip(*parts, strict=True))
        arrays = rates[places], weights[places], requests, described.histories
        tensors = numbers, codes, *map(torch.from_numpy, arrays)
        return cls(len(rows), *(tensor.to(device) for tensor in tensors))

    def __len__(self) -> int:
        return len(self.requests)

    def inputs(self, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        histories = self.histories.index_select(0, self.requests[groups])
        length = max(int(histories[:, :, -1].any(0).sum()), 1)
        own = (each.index_select(0, groups) for each in (self.numbers, self.codes))
        return next(own), next(own), histories[:, :length]


def loss_of(logits: Tensor, rates: Tensor, weights: Tensor, is_logistic: Tensor) -> Tensor:
    """The summed logistic or Poisson loss. A head gets no gradient from a row that weighs 0."""
    means = torch.where(is_logistic, softplus(logits), logits.clamp(max=20).exp())
    return (weights * (means - rates * logits)).sum()


def _grouped(starts: Ints) -> tuple[Ints, Ints]:
    """Each group's request and rows, with -1 for padding, at the width that costs least."""
    sizes = np.diff(starts)
    width = min(
        range(1, _WIDEST_GROUP + 1), key=lambda n: (-(-sizes // n)).sum() * (n + _ROWS_A_HISTORY)
    )
    counts = -(-sizes // width)
    requests = np.repeat(np.arange(len(sizes)), counts)
    firsts = starts[requests] + width * (
        np.arange(len(requests)) - (counts.cumsum() - counts)[requests]
    )
    places = firsts[:, None] + np.arange(width)
    return requests, np.where(places < starts[requests + 1, None], places, -1)
