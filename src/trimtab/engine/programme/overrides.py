"""Give and undo directives, alike from an engine, over HTTP and on the command line."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from trimtab.data.table import TableSource
from trimtab.engine import audit
from trimtab.engine.campaigns.noticeboard import TRUSTED_SECONDS
from trimtab.engine.cells import identifier
from trimtab.engine.events import as_messages
from trimtab.engine.programme.directives import Edit, InForce, done, edits
from trimtab.engine.programme.messages import (
    MAX_DIRECTIVES,
    Directed,
    Directive,
    DirectivesReply,
    ItemDirectives,
)
from trimtab.engine.programme.tables import Tables
from trimtab.engine.programme.uploads import read_directives, spelled
from trimtab.errors import Conflict, FieldError, suggestion
from trimtab.state.store import Store
from trimtab.traffic.programme.flags import (
    EFFECTS,
    ENROLLED,
    PRIORITISED,
    REMOVED,
    SUSPENDED,
    Action,
)

Items = str | int | Iterable[str | int]
_MOST_NAMED = 5


class Overrides:
    """Each call is taken whole or not at all. Once it returns, every worker obeys it."""

    def __init__(self, store: Store, tables: Tables, now: Callable[[], float]) -> None:
        self._store, self._tables, self._now, self._known = store, tables, now, InForce()

    @property
    def in_force(self) -> InForce:
        known = self._known = self._known.updated(self._store)
        return known

    @property
    def paused(self) -> bool:
        return self.in_force.paused

    def all(self) -> DirectivesReply:
        known = self.in_force
        listed = [_described(item, flags) for item, flags in known.flags.items()]
        return DirectivesReply(known.paused, listed)

    def get(self, item_id: str | int) -> ItemDirectives:
        item = identifier(item_id, "item_id")
        return _described(item, self.in_force.flags.get(item, 0))

    def direct(self, action: str, items: Items) -> Directed:
        """The same for one item or many."""
        known = _action(action)
        listed = [items] if isinstance(items, str | int) else items
        return self._apply([(identifier(i, f"items[{at}]"), known) for at, i in enumerate(listed)])

    def apply(self, directives: Iterable[Directive | Mapping[str, Any]]) -> Directed:
        """In their order."""
        given = enumerate(as_messages(directives, Directive))
        return self._apply(
            [(identifier(d.item_id, f"[{at}].item_id"), d.action) for at, d in given]
        )

    def upload(
        self, table: TableSource | bytes, action: str | None = None, name: str = "upload.csv"
    ) -> Directed:
        """A table, or a CSV file's bytes. `action` is for the rows that name none."""
        return self._apply(read_directives(table, action and _action(action), name))

    def pause(self) -> Directed:
        """No campaign and no programme moves any item. Their events still count."""
        return self._change(lambda known: {}, paused=True)

    def resume(self) -> Directed:
        return self._change(lambda known: {}, paused=False)

    def take_back(self, number: int) -> None:
        """For the audit trail. Items that have since been given other directives keep them."""
        (edit,) = edits(self._store, number - 1, number)

        def reverted(known: InForce) -> dict[str, int]:
            found = {}
            for item, after in edit.after.items():
                flags, touched = known.flags.get(item, 0), _touched(edit.before[item], after)
                if flags & touched == after & touched:
                    found[item] = flags & ~touched | edit.before[item] & touched
            if edit.after and not found:
                raise Conflict("number", "its items have been given other directives since")
            return found

        self._change(reverted, None if edit.paused is None else not edit.paused)

    def _apply(self, directives: list[tuple[str, Action]]) -> Directed:
        def directed(known: InForce) -> dict[str, int]:
            after: dict[str, int] = {}
            for item, action in directives:
                sets, clears = EFFECTS[action]
                after[item] = after.get(item, known.flags.get(item, 0)) & ~clears | sets
            if len(known.flags.keys() | (i for i, own in after.items() if own)) > MAX_DIRECTIVES:
                raise FieldError("items", f"at most {MAX_DIRECTIVES:,} items can have directives")
            return after

        return self._change(directed)

    def _change(
        self, flags_after: Callable[[InForce], dict[str, int]], paused: bool | None = None
    ) -> Directed:
        while True:  # until no other operator has come between reading and writing
            known = self.in_force
            after = {
                i: own for i, own in flags_after(known).items() if own != known.flags.get(i, 0)
            }
            before = {item: known.flags.get(item, 0) for item in after}
            edit = Edit(self._now(), before, after, None if paused == known.paused else paused)
            if not after and edit.paused is None:
                return Directed(None, 0, known.paused)
            number, content, words = known.number + 1, msgspec.msgpack.encode(edit), _words(edit)
            with self._store.together():
                if self._store.programme.direct(number, content):
                    change = audit.record(self._store, *words, number)
                    break
        time.sleep(TRUSTED_SECONDS)
        return Directed(change, len(after), self.paused, self._tables.unlisted(list(after)))


def _touched(before: int, after: int) -> int:
    """Enrolment and removal are one decision."""
    flags, entry = before ^ after, ENROLLED | REMOVED
    return flags | entry if flags & entry else flags


def _words(edit: Edit) -> tuple[str, str, str]:
    """The kind, subject and summary of its entry in the audit trail."""
    if edit.paused is not None:
        return "pause", "all boosts", f"{'Paused' if edit.paused else 'Resumed'} all boosts."
    items: dict[str, list[str]] = defaultdict(list)
    for item, after in edit.after.items():
        for verb in done(edit.before[item], after):
            items[verb].append(item)
    summary = " ".join(f"{verb} {_listed(own)}." for verb, own in items.items())
    subject = next(iter(edit.after)) if len(edit.after) == 1 else f"{len(edit.after):,} items"
    return "item", subject, summary


def _listed(items: list[str]) -> str:
    named = ", ".join(f"'{item[:100]}'" for item in items[:_MOST_NAMED])
    more = f" and {len(items) - _MOST_NAMED:,} more" if items[_MOST_NAMED:] else ""
    return f"the item {named}" if len(items) == 1 else f"{len(items):,} items: {named}{more}"


def _action(text: str) -> Action:
    if (action := spelled(text)) is None:
        raise FieldError("action", f"there is no '{text[:100]}'. {suggestion(text[:100], EFFECTS)}")
    return action


def _described(item: str, flags: int) -> ItemDirectives:
    return ItemDirectives(
        item, *(bool(flags & flag) for flag in (ENROLLED, REMOVED, SUSPENDED, PRIORITISED))
    )
