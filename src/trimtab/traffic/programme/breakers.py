"""Three ways to stop boosting an item that does badly."""

import numpy as np
from scipy.special import betainc

from trimtab.arrays import Floats, Ints, dot
from trimtab.traffic.programme.beliefs import usual_conversion
from trimtab.traffic.programme.calibration import Corrections
from trimtab.traffic.programme.responses import Recent
from trimtab.traffic.programme.roster import Roster, Stage
from trimtab.traffic.programme.settings import Settings

_LEAST_DUE = 15.0
"""Clicks or orders that lookalikes would have had, before an item is judged against them."""
_LEAST_OF_PEERS = 50.0
"""Of a price band with fewer, the whole category is looked at."""
_PATIENCE = 10.0
_PAST = {f"past_{n}": n for n in ("clicks", "orders", "failures", "exposure")}
_PAST["past_usual"] = "usual_clicks"


def chance_below(threshold: Floats, successes: Floats, failures: Floats) -> Floats:
    """That a rate is below the threshold, from a uniform prior."""
    return betainc(1 + successes, 1 + failures.clip(0), threshold.clip(0, 1))


def is_deaf(roster: Roster, recent: Recent) -> bool:
    """When the whole site's clicks fall short, the reports are at fault and not the items."""
    return bool(
        recent.clicks.sum() < 0.6 * dot(roster["recent_due"], roster["click_factor"].clip(0.2))
    )


def down_weights(roster: Roster, recent: Recent) -> Floats:
    clicks = (recent.clicks + _PATIENCE) / (
        roster["recent_due"] * roster["click_factor"] + _PATIENCE
    )
    due_orders = (recent.orders + recent.failures) * roster["conversion"] * roster["order_factor"]
    return np.minimum(clicks, 1) * np.minimum(
        (recent.orders + _PATIENCE) / (due_orders + _PATIENCE), 1
    )


def judge_by_chance(roster: Roster, settings: Settings, site: Corrections, now: float) -> None:
    rule = settings.breakers
    for word in ("click", "order"):
        rows = np.flatnonzero(roster.active & (roster["exposure"] > roster["past_exposure"]))
        got, trials, usual = _trial(roster, rows, word)
        usual = usual * (site.clicks if word == "click" else site.orders)[-1]
        is_low = got < rule.threshold * usual  # the others need no costly integral
        rows, got, trials, usual = rows[is_low], got[is_low], trials[is_low], usual[is_low]
        chance = chance_below(rule.threshold * usual / trials, got, trials - got)
        sure = chance > rule.confidence
        why = [
            f"it had {g:,.0f} {word}s where the average candidate would have {u:,.1f}, so its rate "
            f"is under {rule.threshold:.0%} of theirs with a chance of {c:.1%}"
            for g, u, c in zip(got[sure], usual[sure], chance[sure], strict=True)
        ]
        _suspend(roster, rows[sure], settings, now, why)


def judge_by_lookalikes(roster: Roster, settings: Settings, now: float) -> None:
    """They are the unboosted items of its category and price band."""
    peers = (roster["stage"] == Stage.OUTSIDE) & (roster["boosted"] == 0)
    groups = [np.unique(roster[name], return_inverse=True)[1] for name in ("category", "band")]
    for word in ("click", "order"):
        got, _, usual = _trial(roster, slice(None), word)
        efficiency = np.zeros(roster.size)
        for group in groups:
            theirs, base = (np.bincount(group, a * peers)[group] for a in (got, usual))
            efficiency = np.where(base >= _LEAST_OF_PEERS, theirs / base.clip(1), efficiency)
        due = efficiency * usual
        is_bad = (due >= _LEAST_DUE) & (got < settings.breakers.threshold * due)
        rows = np.flatnonzero(roster.active & is_bad)
        why = [
            f"it had {g:,.0f} {word}s where unboosted lookalikes would have {d:,.1f}"
            for g, d in zip(got[rows], due[rows], strict=True)
        ]
        _suspend(roster, rows, settings, now, why)


def retry(roster: Roster, settings: Settings, now: float) -> None:
    rows = np.flatnonzero(
        roster.at(Stage.SUSPENDED) & (now >= roster["since"] + settings.cool_down)
    )
    start_afresh(roster, rows)
    roster.move(rows, Stage.TESTING, now, "On trial again, after its cool-down.")


def start_afresh(roster: Roster, rows: Ints) -> None:
    """Breakers judge only what happens from here."""
    for past, name in _PAST.items():
        roster[past][rows] = roster[name][rows]


def _trial(roster: Roster, rows: Ints | slice, word: str) -> tuple[Floats, Floats, Floats]:
    """Since its last retrial: successes, trials, and what the average candidate would have had."""
    own = {name: roster[name][rows] - roster[past][rows] for past, name in _PAST.items()}
    if word == "click":
        return own["clicks"], own["exposure"], own["usual_clicks"]
    trials = own["orders"] + own["failures"].clip(0)
    return own["orders"], trials, trials * usual_conversion(roster)[rows]


def _suspend(roster: Roster, rows: Ints, settings: Settings, now: float, why: list[str]) -> None:
    roster["strikes"][rows] += 1
    is_out, causes = roster["strikes"][rows] > settings.breakers.retrials, np.array(why, object)
    resting = f"Suspended for {settings.breakers.cool_down}"
    for chosen, stage, verdict in (
        (~is_out, Stage.SUSPENDED, resting),
        (is_out, Stage.RETIRED, "Retired, with no retrial left"),
    ):
        roster.move(rows[chosen], stage, now, [f"{verdict}: {c}." for c in causes[chosen]])
