"""A log divided for learning, stopping and judging. Every method can be trained on the same one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.data.columns import Columns
from trimtab.data.hashing import Purpose, uniform
from trimtab.data.split import TimeSplit, UserSplit
from trimtab.errors import InputError
from trimtab.figures import percent
from trimtab.learning.pareto.features import Features
from trimtab.learning.pareto.lists import Lists, Rows
from trimtab.learning.pareto.settings import Settings
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.history import KNOWN_AT, History
from trimtab.prediction.predictor import Observed

_STOPPING_SHARE = 0.15
_LEAST_OUTCOMES = 20
_MOST_INCOMPLETE = 0.1


@dataclass(frozen=True)
class HeldOut:
    """The held-out requests, with just their rows whose outcomes are known."""

    batch: Batch
    columns: Columns
    """With derived columns under their names."""
    inputs: np.ndarray
    rates: Floats
    """[row, objective]: outcomes per unit of logged exposure."""
    positions: Floats | None


@dataclass(frozen=True)
class Course:
    features: Features
    fitting: Lists
    stopping: Lists
    spreads: Floats
    """Each objective's standard deviation, in units of its mean rate."""
    held_out: HeldOut
    notes: list[str]

    @classmethod
    def of(
        cls,
        log: Candidates,
        targets: Mapping[str, Observed],
        past: Columns,
        settings: Settings,
        seed: int,
    ) -> "Course":
        """Nothing that a held-out request did, or that was known only after a split in time,
        reaches the model or its history."""
        batch, times = log.batch, log.columns.number(names.TIMESTAMP)
        outcomes = np.column_stack([target.outcomes for target in targets.values()])
        exposures = next(iter(targets.values())).exposures
        known, notes = _complete(outcomes, list(targets))
        held, end = _split(log, settings, seed)
        learnt = known & ~batch.per_row(held) & (times + log.recipe.delay < end)
        stops = batch.per_row(uniform(batch.request_keys, seed + 1, Purpose.HOLDOUT))
        fitting, stopping = learnt & (stops >= _STOPPING_SHARE), learnt & (stops < _STOPPING_SHARE)
        judged = known & batch.per_row(held)
        _refuse_too_little(outcomes, list(targets), fitting, stopping, judged)

        hidden = past.text(names.REQUEST).codes_in(batch.request_ids[held].strings()) >= 0
        history = History(tuple(targets)).plus(past[~hidden & (past.number(KNOWN_AT) < end)])
        features = Features.of(log, history, learnt)
        relative = outcomes / (outcomes[learnt].sum(axis=0) / exposures[learnt].sum())
        spreads = (relative - exposures[:, None])[learnt].std(axis=0).clip(1e-3)
        weights = batch.per_row(batch.weights)
        amounts = relative, exposures, weights / weights[learnt].mean()
        rows = Rows(features.codes, features.numbers, *(torch.tensor(a).float() for a in amounts))
        positions = None
        if settings.data.outcomes == "shown":
            positions = log.columns.number(names.POSITION)

        def lists(chosen: Mask) -> Lists:
            at = np.flatnonzero(chosen)
            requests = batch.requests_of(at)
            at = at[np.lexsort(((times if positions is None else positions)[at], requests))]
            _, starts, sizes = np.unique(requests, return_index=True, return_counts=True)
            return Lists.cut(rows[torch.tensor(at)], starts, sizes, settings.model.list_length)

        if (unseen := 1 - judged.sum() / batch.sizes[held].sum()) > _MOST_INCOMPLETE:
            notes.append(
                f"{percent(unseen, 0)} of the held-out candidates have no outcome. The policy will "
                "rank such ones too, and these figures cannot say how well, so try it in an arm."
            )
        later = batch.keep_rows(judged)
        later = later.keep_requests(later.sizes > 0)
        held_out = HeldOut(
            later,
            log.columns[judged],
            features.inputs.per_row(later),
            (outcomes / exposures[:, None])[judged],
            None if positions is None else positions[judged],
        )
        return cls(features, lists(fitting), lists(stopping), spreads, held_out, notes)


def _split(log: Candidates, settings: Settings, seed: int) -> tuple[Mask, float]:
    """The held-out requests, and when learning ends."""
    data = settings.data
    if data.split == "user":
        return UserSplit(data.holdout, seed).held_out(log.batch), np.inf
    split = TimeSplit.latest(log.batch, log.recipe.column(names.TIMESTAMP), data.holdout)
    return split.held_out(log.batch), split.start


def _complete(outcomes: Floats, objectives: list[str]) -> tuple[Mask, list[str]]:
    """The rows that know every objective. Leaving out many would bias the other objectives."""
    gaps = np.isnan(outcomes)
    partial = gaps.any(axis=1) & ~gaps.all(axis=1)
    if partial.sum() > _MOST_INCOMPLETE * (~gaps.all(axis=1)).sum():
        raise InputError(
            f"objectives.{objectives[gaps[partial].sum(axis=0).argmax()]}: the outcome is empty on "
            "many rows where another is known. If empty means 0, write coalesce(COLUMN, 0)."
        )
    note = f"{partial.sum():,} rows lack the outcome of some objective, and are left out."
    return gaps.sum(axis=1) == 0, [note] if partial.any() else []


def _refuse_too_little(
    outcomes: Floats, objectives: list[str], fitting: Mask, stopping: Mask, judged: Mask
) -> None:
    for name, count in zip(objectives, (outcomes[fitting] > 0).sum(axis=0), strict=True):
        if count < _LEAST_OUTCOMES:
            raise InputError(
                f"objectives.{name}: {count} rows to learn from have an outcome above 0, and it "
                f"takes {_LEAST_OUTCOMES}. Use a longer log, or a smaller holdout or delay."
            )
    if not stopping.any():
        raise InputError("data.candidates: too few requests to set some aside for early stopping")
    if not judged.any():
        raise InputError(
            "data.holdout: no held-out request has outcomes. Do the requests differ in time? "
            'Otherwise set split = "user".'
        )
