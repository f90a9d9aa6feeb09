"""What an engine does about campaigns, beside ranking with their levers."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trimtab.engine.campaigns import stored
from trimtab.engine.campaigns.noticeboard import Noticeboard
from trimtab.engine.clock import ClockKind
from trimtab.errors import InputError, Unavailable
from trimtab.state.folder import StateFolder, StatePath, open_store
from trimtab.state.store import Store

if TYPE_CHECKING:
    from trimtab.engine.campaigns.control import Control
    from trimtab.engine.campaigns.desk import Desk
    from trimtab.engine.programme.overrides import Overrides

STEP_SECONDS = 120.0
"""How long a request on the event clock waits for its step, which may have to compile first."""


class Running:
    """What solves prices is imported only once there is a campaign."""

    def __init__(
        self,
        store: Store,
        folder: StateFolder | None,
        clock: ClockKind | None,
        tables: Mapping[str, Any],
        may_control: bool,
    ) -> None:
        self.board = Noticeboard(store)
        self._store, self._folder, self._clock, self._tables = store, folder, clock, tables
        self._may_control, self._starting = may_control, threading.Lock()
        self._control: Control | None = None
        self._away_at: int | None = None

    @cached_property
    def desk(self) -> "Desk":
        from trimtab.engine.campaigns.desk import Desk

        if self._folder is None:
            raise InputError("campaigns are counted from the log, so they need a state folder")
        return Desk(self._store, self._folder, self._tables, self._clock, self.catch_up)

    @cached_property
    def overrides(self) -> "Overrides":
        from trimtab.engine.programme.overrides import Overrides

        return Overrides(self._store, self._now)

    def catch_up(self, patience: float) -> bool:
        return self.board.ask(patience, self.work)

    def is_step_due(self, now: float) -> bool:
        """Not while control is known to be away: requests would each wait for it in vain."""
        board = self.board
        is_due = board.levers.is_due(now, board.marks.bookings, board.directives.number)
        return is_due and board.marks.checkpoints != self._away_at

    def wait_for_step(self) -> None:
        if not self.catch_up(STEP_SECONDS):
            self._away_at = self.board.marks.checkpoints

    def work(self) -> None:
        """Run control, if that is this process's to do."""
        with self._starting:
            if self._may_control and self._folder and self.board.booked and not self._control:
                from trimtab.engine.campaigns.control import Control

                self._control = Control(self._store, self._folder, self._clock, self._tables)
        if self._control:
            self._control.work()

    def close(self) -> None:
        if self._control:
            self._control.close()

    def _now(self) -> float:
        return stored.now(self._store, self._clock or stored.clock_of(self._store)) or 0.0


@contextmanager
def desk_of(state: StatePath) -> Iterator["Desk"]:
    """A running server does the counting. With none, it is done here, and no step is run."""
    folder = StateFolder.created(StateFolder.existing(state).path)
    try:
        with (
            closing(open_store(folder.path)) as store,
            closing(Running(store, folder, None, {}, may_control=True)) as running,
        ):
            yield running.desk
    except Unavailable as error:
        raise InputError(f"{state}: {error}") from None
