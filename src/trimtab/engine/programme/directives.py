"""What operators have decided by hand. The store has every change, and their sum is in force."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import msgspec
from msgspec import Struct

from trimtab.state.store import Store
from trimtab.traffic.programme.flags import ENROLLED, PRIORITISED, REMOVED, SUSPENDED

_VERBS = {
    ENROLLED: ("Enrolled", "Took back the enrolment of"),
    REMOVED: ("Removed", "Restored"),
    SUSPENDED: ("Suspended", "Lifted the suspension of"),
    PRIORITISED: ("Prioritised", "Took back the priority of"),
}


class Edit(Struct, frozen=True, omit_defaults=True):
    """One change, as it is stored."""

    time: float
    before: dict[str, int] = {}
    after: dict[str, int] = {}
    """The flags of the items that it changed."""
    paused: bool | None = None


@dataclass(frozen=True)
class InForce:
    number: int = 0
    """Of the last change."""
    paused: bool = False
    flags: Mapping[str, int] = field(default_factory=dict)

    def updated(self, store: Store, number: int | None = None) -> "InForce":
        """As of a later change, or else the latest."""
        number = store.programme.marks().directives if number is None else number
        if number == self.number:
            return self
        flags, paused = dict(self.flags), self.paused
        for edit in edits(store, self.number, number):
            flags |= edit.after
            paused = paused if edit.paused is None else edit.paused
        return InForce(number, paused, {item: own for item, own in flags.items() if own})

    def having(self, flag: int) -> frozenset[str]:
        return frozenset(item for item, own in self.flags.items() if own & flag)

    @cached_property
    def suspended(self) -> frozenset[str]:
        return self.having(SUSPENDED)

    def toggled(self, store: Store, since: int) -> frozenset[str]:
        """The items that were suspended or let back after the change of that number."""
        return frozenset(
            item
            for edit in (edits(store, since, self.number) if since < self.number else ())
            for item, own in edit.after.items()
            if (own ^ edit.before[item]) & SUSPENDED
        )

    def barred(self, store: Store, since: int) -> frozenset[str]:
        """From boosts that were set knowing the changes up to `since`.

        A price that was solved without an item may be far too high for it, so one that is let
        back waits for the next control step.
        """
        toggled = self.toggled(store, since)
        return self.suspended | toggled if toggled else self.suspended


@cache
def done(before: int, after: int) -> list[str]:
    """What an operator did to an item, as the starts of sentences."""
    return [verbs[not after & flag] for flag, verbs in _VERBS.items() if (before ^ after) & flag]


def edits(store: Store, after: int, until: int) -> Iterator[Edit]:
    return (msgspec.msgpack.decode(own, type=Edit) for own in store.programme.changes(after, until))
