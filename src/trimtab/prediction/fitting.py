"""Fit every head on the rows that it may learn from, and calibrate it on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.calibration import Correction
from trimtab.prediction.labels import Labels
from trimtab.prediction.predictor import Link, Observed, Predictor
from trimtab.prediction.predictors import Head, Inputs, Learnt, Predictors


@dataclass(frozen=True)
class Lesson:
    """One head's rows at one moment of the log."""

    labels: Labels
    fitting: Ints
    stopping: Ints
    sampling: Floats
    """How many requests each row's stands for."""
    emphasis: Floats | float

    @cached_property
    def link(self) -> Link:
        return Link.of(self.labels.observed[np.r_[self.fitting, self.stopping]])

    @property
    def true_weights(self) -> Floats:
        return self.sampling * self.labels.observed.stands_for(self.labels.negatives)

    @property
    def weights(self) -> Floats:
        """Of the loss. Sampled negatives only shift a logistic head's logits, which calibration
        undoes; any other head has to weigh them."""
        return (self.sampling if self.link.is_logistic else self.true_weights) * self.emphasis


@dataclass(frozen=True)
class Course:
    """What one model learns from."""

    name: str
    cut: float
    """It knows what was known before this time."""
    inputs: Inputs
    behaviour: Behaviour | None
    lessons: dict[str, Lesson]
    segments: Mapping[str, Mask]
    """Those that are up-weighted."""


Learner = Callable[[Course], Learnt]


def grown(course: Course, head: str, trees: int, seed: int) -> Predictor:
    lesson = course.lessons[head]
    observed, rows = lesson.labels.observed, (lesson.fitting, lesson.stopping)
    return Predictor.fit(course.inputs.features, observed, lesson.weights, *rows, trees, seed)


def calibrated(course: Course, learnt: Learnt, is_network: bool) -> Predictors:
    """Trees are calibrated as they are, unless their rows were sampled or up-weighted."""
    used = np.zeros(len(course.inputs.features), bool)
    skewed = [
        name
        for name, lesson in course.lessons.items()
        if is_network or course.segments or lesson.labels.negatives < 1
    ]
    for name in skewed:
        used[course.lessons[name].fitting] = used[course.lessons[name].stopping] = True
    logits = learnt.logits(course.inputs, np.flatnonzero(used), skewed)
    places, heads = np.cumsum(used) - 1, {}
    for name, lesson in course.lessons.items():
        link, correction = lesson.link, Correction()
        if name in skewed:
            rows = np.r_[lesson.stopping, lesson.fitting]
            seen = lesson.labels.observed[rows]
            correction = Correction.fit(
                logits[name][places[rows]],
                Observed(seen.outcomes / link.scale, seen.exposures),
                lesson.true_weights[rows],
                {source: inside[rows] for source, inside in course.segments.items()},
                np.arange(len(lesson.stopping)),
                link.is_logistic,
            )
        heads[name] = Head(link.is_logistic, link.scale, link.ceiling, correction)
    return Predictors(learnt, heads)
