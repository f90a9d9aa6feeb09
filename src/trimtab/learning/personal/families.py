"""Ways to set weights, each a family of policies with a dial: fixed, by segment, personalised."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.learning.personal import surface
from trimtab.learning.personal.actor import Actor, Rewards
from trimtab.learning.personal.judge import Judge, Steering
from trimtab.learning.personal.traffic import Traffic

_SKETCH_REQUESTS = 4000


@dataclass(frozen=True)
class Family:
    start: Floats
    """A dial, which has numbers from 0 to 1."""
    added: Callable[[Floats], Floats]
    """Per head, what a dial is predicted to add to today's totals."""
    steering: Callable[[Floats], Steering]


def by_segment(judge: Judge, segments: Callable[[Traffic], Ints], start: Floats) -> Family:
    """The dial is each segment's action, and `start` has a row for each."""
    codes, weights = segments(judge.traffic), judge.traffic.weights
    sums = np.array(
        [np.einsum("r,rmh->mh", weights * (codes == at), judge.surface) for at in range(len(start))]
    )
    return Family(
        start.ravel(),
        lambda dial: surface.at(sums, dial.reshape(start.shape)).sum(axis=0),
        lambda dial: lambda traffic: dial.reshape(start.shape)[segments(traffic)],
    )


def fixed(judge: Judge) -> Family:
    middle = np.full((1, len(judge.box.names)), 0.5)
    return by_segment(judge, lambda traffic: np.zeros(len(traffic), np.int64), middle)


def personalised(judge: Judge, actor: Actor, start: Floats, fallback: Floats) -> Family:
    """The dial sets the multipliers. What the actor adds to the fallback is found on a sample."""
    traffic, base = judge.traffic, fixed(judge).added(fallback)
    complete = np.flatnonzero(traffic.complete)
    some = complete[:: -(-len(complete) // _SKETCH_REQUESTS)]
    features, own = traffic.features[some], judge.surface[some]
    weights = traffic.weights[some] * traffic.weights[complete].sum() / traffic.weights[some].sum()
    base = base - weights @ (surface.plain_basis(fallback)[0] @ own)

    def added(dial: Floats) -> Floats:
        return base + weights @ surface.at(own, actor.actions(features, Rewards.mix(dial)))

    return Family(start, added, lambda dial: acting(actor, Rewards.mix(dial), fallback))


def acting(actor: Actor, mix: Floats, fallback: Floats) -> Steering:
    return lambda traffic: np.where(
        traffic.complete[:, None], actor.actions(traffic.features, mix), fallback
    )
