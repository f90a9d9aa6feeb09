"""The ways into the programme and out of it."""

import numpy as np

from trimtab.traffic.programme.graduation import is_sustained, standing
from trimtab.traffic.programme.roster import Flag, Roster, Stage
from trimtab.traffic.programme.settings import DAY, Settings

_LEAST_RECALLS = 20.0
_UNDER_WAY = (Stage.WAITING, Stage.TESTING, Stage.NURTURING, Stage.SUSPENDED)


def admit(roster: Roster, settings: Settings, now: float) -> None:
    is_new, rule = roster.at(Stage.OUTSIDE) & roster["is_new"], settings.admission
    roster["joined"][is_new] = np.fmin(roster["launched"][is_new], now)
    promising = roster["is_promising"] & (rule.potential > 0) | (rule.potential == 1)
    rows = np.flatnonzero(is_new & ~promising)
    why = "New. It waits until its potential or its natural traffic admits it."
    roster.move(rows, Stage.WAITING, now, why)

    rows = np.flatnonzero((is_new | roster.at(Stage.WAITING)) & promising)
    why = f"Admitted by its potential, which is in the best {rule.potential:.0%} of new items."
    roster.move(rows, Stage.TESTING, now, why)

    rows = np.flatnonzero(roster.at(Stage.WAITING) & roster.has(Flag.PRIORITISED))
    roster.move(rows, Stage.TESTING, now, "Admitted, since it was prioritised by hand.")

    if rule.feedback:
        is_known = roster.at(Stage.WAITING) & (roster["recalls"] >= _LEAST_RECALLS)
        rows = np.flatnonzero(is_known & (roster["merit"] >= rule.feedback))
        reasons = [
            f"Admitted by its traffic: it sells an estimated {merit:.2f} times as well as the "
            "average candidate."
            for merit in roster["merit"][rows].tolist()
        ]
        roster.move(rows, Stage.TESTING, now, reasons)


def release(roster: Roster, settings: Settings, now: float) -> None:
    rows = np.flatnonzero(roster.at(*_UNDER_WAY) & is_sustained(roster, settings.graduation))
    figures = roster["impressions"][rows].tolist(), standing(roster)[rows].tolist()
    reasons = [
        f"Graduated: after {seen:,.0f} impressions, natural ranking shows it {ratio:.2f} times as "
        "often as the average candidate."
        for seen, ratio in zip(*figures, strict=True)
    ]
    roster.move(rows, Stage.GRADUATED, now, reasons)

    overdue = now - roster["joined"] >= settings.days * DAY
    why = f"Retired: it did not graduate within {settings.days:g} days."
    roster.move(np.flatnonzero(roster.at(*_UNDER_WAY) & overdue), Stage.RETIRED, now, why)
    is_old = roster.at(*_UNDER_WAY) & ~roster["is_new"] & ~roster.has(Flag.ENROLLED)
    roster.move(np.flatnonzero(is_old), Stage.RETIRED, now, "Retired: it is no longer new.")
