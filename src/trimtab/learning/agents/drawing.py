"""Slates drawn from a softmax, slot by slot and without replacement."""

import numpy as np
from scipy.special import log_softmax

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.simulation.slates.actors import top_slates


def drawn_slates(logits: Floats, slots: int, random: np.random.Generator | None) -> Ints:
    """Without `random`, the likeliest items."""
    return top_slates(logits + random.gumbel(size=logits.shape) if random else logits, slots)


def slot_probabilities(logits: Floats, slates: Ints) -> Floats:
    found, left = np.ones(slates.shape), logits.astype(float)
    for slot, places in enumerate(slates.T):
        rows = np.flatnonzero(places != EMPTY_SLOT)
        with np.errstate(invalid="ignore"):  # nothing is left
            chances = log_softmax(left[rows], axis=1)[np.arange(len(rows)), places[rows]]
        found[rows, slot], left[rows, places[rows]] = np.nan_to_num(np.exp(chances)), -np.inf
    return found
