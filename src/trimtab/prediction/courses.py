"""Cut a log into stretches of time, and say what the model of each may learn from."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import numpy as np

from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.hashing import Purpose, uniform
from trimtab.errors import InputError, located, suggestion
from trimtab.formula import fields, holds, parse
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.fitting import Course, Lesson
from trimtab.prediction.labels import Labels
from trimtab.prediction.predictors import LATE, Inputs

LEAST_POSITIVES = 20
_STOPPING_SHARE = 0.15


def plan_courses(
    log: Candidates,
    inputs: Inputs,
    heads: Mapping[str, Labels],
    behaviour: Behaviour | None,
    seed: int,
) -> list[Course]:
    """One for each stretch that is scored, and last one on the whole log, for the days to come."""
    training, batch = log.recipe.training, log.batch
    firsts, times = batch.offsets[:-1], log.columns.number(names.TIMESTAMP)
    sampling = batch.per_row(batch.weights)
    stops = batch.per_row(uniform(batch.request_keys, seed, Purpose.HOLDOUT) < _STOPPING_SHARE)
    courses: list[Course] = []
    for cut in [*_cuts(log.starts[firsts], training.warmup, training.folds).tolist(), np.inf]:
        if behaviour:  # the boundaries of activity levels are fitted too
            behaviour, levels = behaviour.fitted(inputs.features, firsts[log.starts[firsts] < cut])
            inputs = inputs.with_numbers(levels)
        segments, emphasis = _upweighted(training.upweight, inputs.features)
        lessons = {}
        for name, labels in heads.items():
            usable = labels.observed.known & (times + labels.delay < cut)
            rows = np.flatnonzero(usable & ~stops), np.flatnonzero(usable & stops)
            lessons[name] = Lesson(labels, *rows, sampling, emphasis)
            _require_positives(name, lessons[name], cut, training.delay)
        title = f"stretch {len(courses) + 1}" if cut < np.inf else "the model"
        courses.append(Course(title, cut, inputs, behaviour, lessons, segments))
    return courses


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
