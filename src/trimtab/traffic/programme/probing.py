"""Which untested items get traffic, and how hard they are pushed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.traffic.programme.counts import level
from trimtab.traffic.programme.plan import DEVIATIONS, SLICES
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.settings import Settings

ELITES, PRIOR_WEIGHT = 4, 2.0
"""A fifth of the slices, and a prior that weighs half as much as they."""
_FIRST_SPREAD, _LEAST_VARIANCE = 0.4, 0.01
_PRIOR_HALF_LIFE = 200.0
"""In impressions."""
GAINS = {"row": pl.Int64, "slice": pl.Int64, "sales": pl.Float64, "cost": pl.Float64}
"""What boosted showings were predicted to bring and to displace."""


@dataclass(frozen=True)
class Probes:
    index: Floats
    """The higher are served first."""
    bids: Floats | float
    spreads: Floats | float = 0.0


def probes(roster: Roster, rows: Ints, settings: Settings, random: np.random.Generator) -> Probes:
    luck = random.standard_normal(len(rows))
    if not settings.probing.method.startswith("cem"):
        doubt = roster["doubt"][rows] * (settings.probing.method == "thompson")
        return Probes(np.log(roster["merit"][rows]) + doubt * luck, settings.boosts.push)
    first = rows[roster["cem_spread"][rows] == 0]
    roster["cem_mean"][first] = _prior(roster, first, settings)
    roster["cem_spread"][first] = _FIRST_SPREAD
    means, spreads = roster["cem_mean"][rows], roster["cem_spread"][rows]
    return Probes(means + spreads * luck, np.exp(means), spreads)


def cem_update(
    means: Floats, spreads: Floats, scores: Floats, prior: Floats, weight: Floats | float
) -> tuple[Floats, Floats]:
    """One round of the cross-entropy method on the logarithms of bids. Scores are [item, slice]."""
    best = np.argpartition(-scores, ELITES, axis=1)[:, :ELITES]
    elites = means[:, None] + spreads[:, None] * DEVIATIONS[best]
    means = (elites.sum(axis=1) + weight * prior) / (ELITES + weight)
    return means, np.sqrt(elites.var(axis=1) + _LEAST_VARIANCE)


def end_round(
    roster: Roster, gains: pl.DataFrame, settings: Settings, random: np.random.Generator
) -> None:
    """A slice scores the sales that it added, as outcomes correct them, less those displaced."""
    rows, owners = np.unique(gains["row"].to_numpy(), return_inverse=True)
    predicted = level(roster, "orders")[rows]
    worth = gains["sales"].to_numpy() * (roster["merit"][rows] / predicted)[owners]
    scores = 1e-12 * random.random((len(rows), SLICES))  # no slice is favoured in a tie
    np.add.at(scores, (owners, gains["slice"].to_numpy()), worth - gains["cost"].to_numpy())
    weight = PRIOR_WEIGHT * 0.5 ** (roster["impressions"][rows] / _PRIOR_HALF_LIFE)
    means, roster["cem_spread"][rows] = cem_update(
        roster["cem_mean"][rows],
        roster["cem_spread"][rows],
        scores,
        _prior(roster, rows, settings),
        weight * (settings.probing.method == "cem"),
    )
    roster["cem_mean"][rows] = means.clip(-3, 1)


def _prior(roster: Roster, rows: Ints, settings: Settings) -> Floats:
    known = np.log(roster["merit"][rows]) * (settings.probing.method == "cem")
    return np.log(settings.boosts.push) + known
