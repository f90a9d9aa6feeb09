"""Tiers, earned by merit and by the seller's investment. More of either never earns less."""

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.traffic.programme.roster import Roster, Stage
from trimtab.traffic.programme.settings import TIERS, Settings, Tiers


def points(merit: Floats, investment: Floats, rule: Tiers) -> Floats:
    return merit * (1 + rule.investment * investment)


def earned(points: Floats, held: Ints, rule: Tiers) -> Ints:
    """A tier is won at its points, and lost only well below them."""
    marks = np.array([rule.b.points, rule.a.points])
    won = marks.searchsorted(points, side="right")
    kept = (marks * (1 - rule.hysteresis)).searchsorted(points, side="right")
    return np.maximum(won, np.minimum(held, kept))


def review(roster: Roster, settings: Settings, now: float) -> None:
    rule = settings.tiers
    rows = np.flatnonzero(roster.active & (roster["impressions"] >= settings.probing.impressions))
    own, held = points(roster["merit"], roster["investment"], rule)[rows], roster["tier"][rows]
    tiers, marks = earned(own, held, rule), (0, rule.b.points, rule.a.points)
    for before, after in ((b, a) for b in range(3) for a in range(3) if a != b):
        moved = np.flatnonzero((held == before) & (tiers == after))
        if after > before:
            verdict = f"Promoted to tier {TIERS[after]}, which takes {marks[after]:.2f} points"
        else:
            least = marks[after + 1] * (1 - rule.hysteresis)
            verdict = f"Lost tier {TIERS[after + 1]}, which is kept from {least:.2f} points"
        figures = own[moved], roster["merit"][rows[moved]], roster["investment"][rows[moved]]
        why = [
            f"{verdict}: it has {p:.2f}, from selling an estimated {m:.2f} times as well as the "
            f"average candidate, and a seller's investment of {i:.0%}."
            for p, m, i in zip(*(f.tolist() for f in figures), strict=True)
        ]
        roster.move(rows[moved], Stage.NURTURING if after else Stage.TESTING, now, why, after)
