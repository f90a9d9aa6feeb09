"""Score a log as it would have been scored at the time: each stretch by a model of its past."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from trimtab import progress
from trimtab.arrays import Floats, Mask
from trimtab.prediction.behaviour.spec import LEVELS
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.fitting import Course, Learner, calibrated, grown
from trimtab.prediction.predictors import Forest, Learnt, Predictors

_MOST_AT_ONCE = 8  # each fit holds a copy of its rows


@dataclass(frozen=True)
class Rolled:
    scored: Mask
    predictions: dict[str, Floats]
    """NaN on the rows that are not scored."""
    levels: dict[str, Floats]
    """Likewise the activity levels, by each stretch's own boundaries."""
    predictors: Predictors
    """Those of the last course."""


def roll(log: Candidates, courses: list[Course], seed: int, learner: Learner | None) -> Rolled:
    """With trees, unless a `learner` fits networks."""
    stretch = np.searchsorted([course.cut for course in courses[:-1]], log.starts, "right") - 1
    trees = log.recipe.training.trees
    added: dict[str, Floats] = {}
    learnt = map(learner, courses) if learner else _forests(courses, trees, seed)
    for index, (each, course) in enumerate(zip(learnt, courses, strict=True)):
        predictors = calibrated(course, each, is_network=learner is not None)
        rows, features = np.flatnonzero(stretch == index), course.inputs.features
        found = predictors.predict(course.inputs, rows=rows)
        found |= {name: features.number(name)[rows] for name in LEVELS if course.behaviour}
        for name, values in found.items():
            added.setdefault(name, np.full(len(stretch), np.nan))[rows] = values
    predictions = {name: added.pop(name) for name in predictors}
    return Rolled(stretch >= 0, predictions, added, predictors)


def _forests(courses: list[Course], trees: int, seed: int) -> Iterator[Learnt]:
    tasks = [(course, head) for course in reversed(courses) for head in course.lessons]
    forests = {course.name: Forest({}) for course in courses}
    with (
        progress.step("Training", len(tasks)) as advance,
        ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_AT_ONCE)) as pool,
    ):
        fitted = pool.map(lambda task: grown(task[0], task[1], trees, seed), tasks)
        for (course, head), predictor in zip(tasks, fitted, strict=True):
            forests[course.name].trees[head] = predictor
            advance()
    return iter(forests.values())
