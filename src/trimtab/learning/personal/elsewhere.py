"""What a page's outcomes add to, or take from, the rest of the platform.

An order here may replace one in search, and a click may lead to one. The drawn weights move a
page's expected outcomes at random, so regressing the user's other outcomes on that movement finds
the cause, where comparing users who did and did not order would find their keenness.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.data.events import Events
from trimtab.data.hashing import hash_labels
from trimtab.data.split import request_times
from trimtab.data.times import parse_duration
from trimtab.errors import InputError, located
from trimtab.formula import Column, evaluate, fields
from trimtab.learning.personal.plan import Plan
from trimtab.learning.personal.shrinkage import shrunk
from trimtab.learning.personal.traffic import Traffic

_PRIOR = 0.7
"""The standard deviation of a slope before any data, as a share of the plausible one."""


def platform_events(plan: Plan, events: Events | None) -> dict[str, pl.DataFrame]:
    """By metric, each user's running total in time."""
    found = {}
    for name, formula in plan.platform.items():
        assert events is not None
        with located(f"{plan.goals.name}: personalize.platform.{name}"):
            time = Column(names.TIMESTAMP)
            rows = events.table.read(fields([formula, time], [Column(names.USER)]))
            rows = rows[np.isin(rows.source_rows, events.rows.source_rows)]  # repeats count once
            users, values = rows.text(names.USER), np.nan_to_num(evaluate(formula, rows))
            if not values.any():
                raise InputError(f"no event of {events.name} counts for {formula}")
            keys = hash_labels(users.labels)[users.codes]
            frame = pl.DataFrame({"user": keys, "time": rows.finite(time), "total": values})
        running = pl.col("total").cum_sum().over("user")
        found[name] = frame.filter(values != 0).sort("time").with_columns(running)
    return found


def outcomes_elsewhere(plan: Plan, events: pl.DataFrame, traffic: Traffic, own: Floats) -> Floats:
    """Per request, the user's total in the window, less the page's `own` and what was foreseen."""
    window = parse_duration(plan.goals.data.window)
    times = traffic.gather(lambda batch: request_times(batch, plan.time))
    requests = pl.DataFrame({"user": traffic.gather(lambda batch: batch.user_keys), "time": times})
    requests = requests.with_row_index().sort("time")

    def until(shift: float) -> Floats:
        joined = requests.with_columns(pl.col("time") + shift).join_asof(
            events, on="time", by="user", allow_exact_matches=False, check_sortedness=False
        )
        return joined.sort("index")["total"].fill_null(0).to_numpy()

    earlier, now, later = map(until, (-window, 0, window))
    known = np.column_stack([np.ones(len(traffic)), now - earlier, traffic.features])
    others = later - now - own
    return np.asarray(others - known @ np.linalg.lstsq(known, others)[0])


def plausible_slopes(rewards: np.ndarray) -> Floats:
    """[effect, cause]: one outcome for another, but no more than one percent for another."""
    levels = np.abs(rewards).mean(axis=0, dtype=float) + 1e-12
    lumps = np.square(rewards).mean(axis=0, dtype=float) / levels + 1e-12
    return np.minimum(levels[:, None] / levels, lumps[:, None] / lumps)


@dataclass(frozen=True)
class Spillover:
    """Outcomes elsewhere as a linear function of a page's expected totals, by state."""

    causes: list[int]
    """The heads that it depends on."""
    slopes: Floats
    """[feature, cause], where the first feature is the constant 1."""
    errors: Floats
    """[feature × cause, source]: the independent errors of the slopes."""

    @classmethod
    def fit(
        cls, others: Floats, moved: np.ndarray, scales: Floats, causes: list[int], traffic: Traffic
    ) -> "Spillover":
        """`moved` is [request, head]: what the draw changed. `scales` has plausible slopes."""
        features, moved = _with_constant(traffic.features), moved[:, causes] * scales
        design = (features[:, :, None] * moved[:, None, :]).reshape(len(moved), -1)
        weights = traffic.weights * traffic.importance
        # The noise where it matters: on the requests whose pages the draws moved most.
        leverage = weights * np.square(moved).sum(axis=1)
        noise = (leverage * weights) @ np.square(others) / (leverage.sum() or 1)
        weighted = design.T * (weights / (noise or 1))
        spreads = np.full(design.shape[1], np.nan)
        spreads[: len(causes)] = _PRIOR
        mean, covariance = shrunk(weighted @ design, weighted @ others, spreads)
        units = np.tile(scales, features.shape[1])
        errors = units[:, None] * np.linalg.cholesky(covariance)
        return cls(causes, (mean * units).reshape(-1, len(causes)), errors)

    def of(self, totals: np.ndarray, features: np.ndarray) -> np.ndarray:
        """For page totals that have the request first and the head last."""
        slopes = _with_constant(features) @ self.slopes
        return np.einsum("r...c,rc->r...", totals[..., self.causes], slopes)

    def doubts(self, totals: np.ndarray, features: np.ndarray) -> Floats:
        """The errors of the sum of `of` over the requests."""
        return (_with_constant(features).T @ totals[:, self.causes]).ravel() @ self.errors


def _with_constant(features: np.ndarray) -> Floats:
    return np.column_stack([np.ones(len(features)), features])
