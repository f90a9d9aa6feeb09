"""Score a log as it would have been scored at the time: each stretch by a model of its past."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from trimtab import progress
from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.hashing import Purpose, uniform
from trimtab.errors import InputError, located, suggestion
from trimtab.formula import fields, holds, parse
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.fitting import Course, Learner, Lesson, calibrated, grown
from trimtab.prediction.labels import Labels
from trimtab.prediction.predictors import LATE, Forest, Inputs, Learnt, Predictors

LEAST_POSITIVES = 20
_STOPPING_SHARE = 0.15
_MOST_AT_ONCE = 8  # each fit holds a copy of its rows


@dataclass(frozen=True)
class Rolled:
    cuts: Floats
    """When each scored stretch begins."""
    scored: Mask
    predictions: dict[str, Floats]
    """NaN on the rows that are not scored."""
    levels: dict[str, Floats]
    """Likewise the activity levels, whose boundaries are fitted too."""
    predictors: Predictors
    behaviour: Behaviour | None
    """These two are fitted on the whole log, for the days to come."""


def roll(
    log: Candidates,
    inputs: Inputs,
    heads: Mapping[str, Labels],
    seed: int,
    behaviour: Behaviour | None = None,
    learner: Learner | None = None,
) -> Rolled:
    """With trees, unless a `learner` fits networks."""
    training, batch = log.recipe.training, log.batch
    firsts, times = batch.offsets[:-1], log.columns.number(names.TIMESTAMP)
    cuts = _cuts(log.starts[firsts], training.warmup, training.folds)
    sampling = batch.per_row(batch.weights)
    stops = batch.per_row(uniform(batch.request_keys, seed, Purpose.HOLDOUT) < _STOPPING_SHARE)
    stretch = np.searchsorted(cuts, log.starts, side="right") - 1
    added: dict[str, Floats] = {}

    def keep(index: int, columns: Mapping[str, Floats]) -> None:
        for name, values in columns.items():
            added.setdefault(name, np.full(len(stretch), np.nan))[stretch == index] = values

    courses, levels = [], {}
    for index, cut in enumerate(np.append(cuts, np.inf)):
        if behaviour:
            behaviour, levels = behaviour.fitted(inputs.features, firsts[log.starts[firsts] < cut])
            keep(index, {name: values[stretch == index] for name, values in levels.items()})
        own = inputs.with_numbers(levels)
        segments, emphasis = _upweighted(training.upweight, own.features)
        lessons = {}
        for name, labels in heads.items():
            usable = labels.observed.known & (times + labels.delay < cut)
            rows = np.flatnonzero(usable & ~stops), np.flatnonzero(usable & stops)
            lessons[name] = Lesson(labels, *rows, sampling, emphasis)
        title = "the model" if index == len(cuts) else f"stretch {index + 1}"
        courses.append(Course(title, own, lessons, segments, index == len(cuts)))
    for name, lesson in courses[0].lessons.items():
        _require_positives(name, lesson, cuts[0], training.delay)

    learnt = map(learner, courses) if learner else _forests(courses, training.trees, seed)
    for index, (each, course) in enumerate(zip(learnt, courses, strict=True)):
        predictors = calibrated(course, each, is_network=learner is not None)
        keep(index, predictors.predict(course.inputs, rows=np.flatnonzero(stretch == index)))
    predictions = {name: added.pop(name) for name in predictors}
    return Rolled(cuts, stretch >= 0, predictions, added, predictors, behaviour)


def _forests(courses: list[Course], trees: int, seed: int) -> Iterator[Learnt]:
    tasks = [(course, head) for course in reversed(courses) for head in course.lessons]
    forests = {course.name: Forest({}) for course in courses}
    with (
        progress.step("Training", len(tasks)) as advance,
        ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_AT_ONCE)) as pool,
    ):
        fitted = pool.map(lambda task: grown(*task, trees, seed), tasks)
        for (course, head), predictor in zip(tasks, fitted, strict=True):
            forests[course.name].trees[head] = predictor
            advance()
    return iter(forests.values())


def _upweighted(
    upweight: Mapping[str, float], features: Columns
) -> tuple[dict[str, Mask], Floats | float]:
    """Each segment's rows, and every row's weight. A server must tell the segments too."""
    segments: dict[str, Mask] = {}
    emphasis: Floats | float = 1.0
    for source, weight in upweight.items():
        with located(f"training.upweight.{source}"):
            for name in fields([parse(source)]).names:
                if name not in features:
                    advice = suggestion(name, features.numbers | features.texts)
                    raise InputError(f"'{name}' is not a feature of the model. {advice}")
            segments[source] = holds(parse(source), features)
        emphasis = emphasis * np.where(segments[source], weight, 1.0)
    return segments, emphasis


def _require_positives(head: str, lesson: Lesson, cut: float, delay: str | None) -> None:
    outcomes = lesson.labels.observed.outcomes
    positives = int((outcomes[np.r_[lesson.fitting, lesson.stopping]] > 0).sum())
    if (
        positives < LEAST_POSITIVES
        or not len(lesson.stopping)
        or not outcomes[lesson.fitting].any()
    ):
        shorter = f", shorten delay (now {delay})" if lesson.labels.delay else ""
        shorter, which = ("", "late ") if head.endswith(LATE) else (shorter, "")
        raise InputError(
            f"targets.{head.removesuffix(LATE)}: not enough data. Before {moment(cut)}, where "
            f"scoring starts, {positives:,} {which}outcomes above 0 are known; it takes "
            f"{LEAST_POSITIVES}, over many requests. Use a longer log{shorter}, or raise warmup "
            "under [training]."
        )


def moment(seconds: float) -> str:
    """RFC 3339, or the bare number if it is no date."""
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    except OverflowError:
        return str(seconds)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def _cuts(starts: Floats, warmup: float, folds: int) -> Floats:
    """Times that part the requests after the warm-up about evenly. `starts` is sorted."""
    later = starts[starts > starts[0]]
    if not len(later):
        raise InputError(
            "every request has the same timestamp, so no model can be fitted on earlier requests "
            "than it scores"
        )
    shares = np.linspace(warmup, 1, folds, endpoint=False)
    return np.unique(np.maximum(starts[(shares * len(starts)).astype(int)], later[0]))
