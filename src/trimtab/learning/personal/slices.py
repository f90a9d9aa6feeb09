"""The actor's weights by segment, in plain words; and the best that rules on one feature can do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.evaluation.experiments.traits import segments_of
from trimtab.figures import number
from trimtab.formula import Column, Formula, holds
from trimtab.learning.personal import families
from trimtab.learning.personal.families import acting
from trimtab.learning.personal.learner import Learned, Study
from trimtab.learning.personal.result import Slice, Slicing
from trimtab.learning.personal.search import DialSearch
from trimtab.learning.personal.state import as_columns, name_of
from trimtab.learning.personal.traffic import Traffic
from trimtab.ranking.networks import Input, Inputs

_BANDING_REQUESTS = 10_000
_LEAST_SHARE = 0.02
_NOTABLE = 0.05
"""Of a weight's range."""


@dataclass(frozen=True)
class Segments:
    """Three bands of a number, or a text's common labels."""

    inputs: Inputs
    part: Input
    conditions: Sequence[Formula]

    def codes(self, traffic: Traffic) -> Ints:
        """The last code is for requests in none of the segments."""
        columns = as_columns(self.inputs, traffic.state)
        members = [holds(condition, columns) for condition in self.conditions]
        return np.select(members, range(len(members)), len(members))

    def slices(self, study: Study, actions: np.ndarray) -> list[Slice]:
        """With the mean of these actions, one for each held-out request."""
        codes, box = self.codes(study.holdout.traffic), study.log.box
        return [
            Slice(str(condition).replace("`", ""), float(inside.mean()), box.mean(actions[inside]))
            for at, condition in enumerate(self.conditions)
            if (inside := codes == at).any()
        ]


def segmentations(study: Study) -> list[Segments]:
    inputs, state = study.log.inputs, study.tuning.traffic.state
    columns, found = as_columns(inputs, state[:: -(-len(state) // _BANDING_REQUESTS)]), []
    for part in inputs.parts:
        segments = segments_of(Column(name_of(part)), columns)
        if len(common := [s.condition for s in segments if s.members.mean() >= _LEAST_SHARE]) > 1:
            found.append(Segments(inputs, part, common))
    return found


def slicings(learned: Learned, segmented: Sequence[Segments]) -> list[Slicing]:
    study, box = learned.study, learned.study.log.box
    mix = learned.rewards.mix(learned.best.dial)
    actions = acting(learned.actor, mix, study.rival.dial)(study.holdout.traffic)
    found = []
    for segments in segmented:
        slices, feature = segments.slices(study, actions), name_of(segments.part)
        if not slices:
            continue
        spreads = np.ptp([list(s.weights.values()) for s in slices], axis=0) / (box.high - box.low)
        notable = [name for name, by in zip(box.names, spreads, strict=True) if by >= _NOTABLE]
        words = " ".join(_contrast(name, slices) for name in notable)
        words = words or f"The weights hardly depend on {feature}."
        found.append((-spreads.max(), Slicing(feature, slices, words)))
    return [slicing for _, slicing in sorted(found, key=lambda pair: pair[0])]


def _contrast(weight: str, slices: list[Slice]) -> str:
    least, *_, most = sorted(slices, key=lambda each: each.weights[weight])
    return (
        f"Requests with {most.condition} get a higher {weight}: "
        f"{number(most.weights[weight], 2)} on average, against "
        f"{number(least.weights[weight], 2)} with {least.condition}."
    )


def best_rules(
    study: Study, segmented: Sequence[Segments], reserves: Floats
) -> tuple[Segments, DialSearch] | None:
    """Fixed weights for each segment of one feature. Such rules cannot see the candidates."""
    problem, found = study.problem, []
    for segments in segmented:
        if not segments.part.summary:
            start = np.tile(study.rival.dial, (len(segments.conditions) + 1, 1))
            search = study.search(families.by_segment(study.tuning, segments.codes, start))
            if best := search.policy(reserves):
                found.append((problem.gain(best.totals), segments, search))
    return max(found, key=lambda entry: entry[0])[1:] if found else None
