"""What operators decide by hand. It takes effect at once, and no rule overturns it."""

from collections.abc import Iterable, Mapping

import numpy as np

from trimtab.errors import InputError, suggestion
from trimtab.traffic.programme.breakers import start_afresh
from trimtab.traffic.programme.flags import EFFECTS
from trimtab.traffic.programme.roster import Flag, Roster, Stage

Directives = Mapping[str, int] | Iterable[tuple[str, str]]
"""Each item's flags, or pairs of an item and an action."""

_WORDS = {
    Flag.PRIORITISED: ("Prioritised by hand.", "Its priority was withdrawn by hand."),
    Flag.REMOVED: ("Removed by hand.", "Put back by hand."),
    Flag.SUSPENDED: ("Suspended by hand.", "Its suspension was lifted by hand."),
}


def obey(roster: Roster, directives: Directives, now: float) -> None:
    """All or none. An item that is not known yet is remembered."""
    if isinstance(directives, Mapping):
        given = [(item, flags & 15, 15) for item, flags in directives.items()]
    else:
        given = [(item, *_effects(action)) for item, action in directives]
    rows = roster.add(np.array([str(item) for item, _, _ in given], object))
    before = roster["flags"].copy()
    for row, (_, sets, clears) in zip(rows.tolist(), given, strict=True):
        roster["flags"][row] = int(roster["flags"][row]) & ~clears | sets
    changed = roster["flags"] ^ before

    toggled, enrolled = changed & int(Flag.ENROLLED) > 0, roster.has(Flag.ENROLLED)
    is_in = np.isin(roster["stage"], (Stage.TESTING, Stage.NURTURING))
    made = toggled & enrolled
    roster["stage_before"][made] = roster["stage"][made]
    roster.note(np.flatnonzero(made & is_in), now, "Enrolled by hand.")
    rows = np.flatnonzero(made & ~is_in)
    roster["joined"][rows] = now
    start_afresh(roster, rows)
    roster.move(rows, Stage.TESTING, now, "Enrolled by hand.")
    withdrawn = toggled & ~enrolled & is_in & ~roster.has(Flag.REMOVED)
    for stage in sorted(set(Stage) - {Stage.TESTING, Stage.NURTURING}):
        rows = np.flatnonzero(withdrawn & (roster["stage_before"] == stage))
        roster.move(rows, stage, now, "Its enrolment was withdrawn by hand.")
    for flag, (given_as, lifted) in _WORDS.items():
        roster.note(np.flatnonzero((changed & int(flag) > 0) & roster.has(flag)), now, given_as)
        roster.note(np.flatnonzero((changed & int(flag) > 0) & ~roster.has(flag)), now, lifted)


def _effects(action: str) -> tuple[int, int]:
    if action not in EFFECTS:
        raise InputError(f"action: there is no '{action}'. {suggestion(action, EFFECTS)}")
    return EFFECTS[action]
