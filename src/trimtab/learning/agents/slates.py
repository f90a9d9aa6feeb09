"""The value of a slate from which a user takes at most one item, and three ways to choose one.

After Ie et al., "Reinforcement Learning for Slate-based Recommender Systems", 2019. With choice
weights v and long-term values q, and 0 for taking nothing, a slate A is worth

    Q(A) = (v_0·q_0 + Σ_A v_i·q_i) / (v_0 + Σ_A v_i).

Here v is in units of v_0, and values are gains over q_0. Neither changes which slate is best, and
top-k then ranks as it should although a visit goes on after a skip.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Optimiser = Literal["top_k", "greedy", "exact"]

_ABSENT = -1e30
_ROUNDS = 12
"""Each round at least quarters the product of the error and the slate's weight (Radzik, 1992)."""


def slate_gain(weights: Tensor, gains: Tensor, shown: Tensor) -> Tensor:
    """Q − q_0, for arguments of the shape [request, candidate]."""
    weights = weights * shown
    return (weights * gains).sum(-1) / (1 + weights.sum(-1))


def slate_scores(
    optimiser: Optimiser, weights: Tensor, gains: Tensor, present: Tensor, slots: int
) -> Tensor:
    """The `slots` highest make the slate. The rest are in a fit order for page rules to draw on."""
    scores = _OPTIMISERS[optimiser](weights, gains, present, slots)
    return scores.masked_fill(~present, _ABSENT)


def highest(scores: Tensor, present: Tensor, slots: int) -> Tensor:
    """Marks the slate that these scores make."""
    # Padding lets one exported graph serve requests with fewer candidates than slots.
    padded = torch.nn.functional.pad(
        scores.masked_fill(~present, _ABSENT), (0, slots), value=_ABSENT
    )
    marks = torch.zeros_like(padded).scatter(-1, padded.topk(slots, sorted=False).indices, 1.0)
    return (marks[..., :-slots] > 0) & present


def _top_k(weights: Tensor, gains: Tensor, present: Tensor, slots: int) -> Tensor:
    return weights * gains


def _greedy(weights: Tensor, gains: Tensor, present: Tensor, slots: int) -> Tensor:
    """Adds the item that makes the best slate so far, `slots` times."""
    worth, places = weights * gains, torch.arange(weights.shape[-1], device=weights.device)
    total, mass = torch.zeros_like(worth[..., :1]), torch.ones_like(worth[..., :1])
    free = present
    for _ in range(slots):
        values = ((total + worth) / (mass + weights)).masked_fill(~free, _ABSENT)
        added = (places == values.argmax(-1, keepdim=True)) & free
        total = total + (worth * added).sum(-1, keepdim=True)
        mass = mass + (weights * added).sum(-1, keepdim=True)
        free = free & ~added
    margins, chosen = weights * (gains - total / mass), present & ~free
    lowest_in = margins.masked_fill(~chosen, -_ABSENT).amin(-1, keepdim=True)
    highest_out = margins.masked_fill(~free, _ABSENT).amax(-1, keepdim=True)
    clearance = 1e-3 * (margins * present).abs().amax(-1, keepdim=True) + 1e-6
    return margins + chosen * (highest_out - lowest_in + clearance).clamp(min=0)


def _exact(weights: Tensor, gains: Tensor, present: Tensor, slots: int) -> Tensor:
    """Dinkelbach's method: the best slate is the top of v·(q − Q), where Q is its own value."""
    value = torch.zeros_like(weights[..., :1])
    for _ in range(_ROUNDS):
        shown = highest(weights * (gains - value), present, slots)
        value, before = slate_gain(weights, gains, shown).unsqueeze(-1), value
        if not torch.compiler.is_exporting() and torch.equal(value, before):
            break
    return weights * (gains - value)


_OPTIMISERS: dict[str, Callable[[Tensor, Tensor, Tensor, int], Tensor]] = {
    "top_k": _top_k,
    "greedy": _greedy,
    "exact": _exact,
}
