"""Take back a change of the audit trail. That is itself a change, and can be undone in turn."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from trimtab.engine import audit, releasing
from trimtab.engine.campaigns.edits import Edit
from trimtab.engine.programme import posted
from trimtab.errors import Conflict, NotFound
from trimtab.state.audit import Change

if TYPE_CHECKING:
    from trimtab.engine.engine import Engine


def _restore_campaign(engine: "Engine", edit: Edit) -> None:
    if edit.before is None:
        engine.campaigns.delete(edit.name, if_version=edit.version)
    else:
        options: dict[str, Any] = {"force": True, "quote": False, "if_version": edit.version}
        engine.campaigns.book(edit.name, edit.before, **options)


def _restore_release(engine: "Engine", step: releasing.Step) -> None:
    releasing.take_back(engine.store, step, engine.try_plan)


UNDOERS: dict[str, tuple[Any, Callable[["Engine", Any], object]]] = {
    "campaign": (Edit, _restore_campaign),
    "release": (releasing.Step, _restore_release),
    "item": (int, lambda engine, number: engine.overrides.take_back(number)),
    "programme": (posted.Edit, lambda engine, edit: engine.programme.take_back(edit)),
    "pause": (int, lambda engine, number: engine.overrides.take_back(number)),
}
"""By kind: the type of its reversals, and what applies one.

That goes through the usual method, which records the change. It raises `Conflict` if it would
overwrite a later change.
"""


def undo(engine: "Engine", number: int) -> Change:
    """Returns the new entry."""
    trail = engine.store.audit
    if (change := trail.change(number)) is None:
        raise NotFound("number", f"there is no change {number}")
    if change.undone_by:
        raise Conflict("number", f"change {number} has already been undone")
    if (reversal := trail.reversal(number)) is None or change.kind not in UNDOERS:
        raise Conflict("number", f"change {number} cannot be undone")
    shape, restore = UNDOERS[change.kind]
    with audit.taking_back(number) as actor:
        try:
            restore(engine, msgspec.msgpack.decode(reversal, type=shape))
        except Conflict as error:
            raise Conflict("number", error.problem) from None
    if actor.undoing or (entry := trail.change(actor.recorded[-1])) is None:
        raise Conflict("number", f"all is already as it was before change {number}")
    return entry
