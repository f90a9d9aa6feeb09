"""What a worker's handlers work with: its engine, and its view of the other workers."""

import logging
import threading
from pathlib import Path
from typing import Any

from trimtab.data.names import SIMULATED
from trimtab.engine.engine import Engine
from trimtab.engine.inspection.inspector import Inspector
from trimtab.serving.access import Guard
from trimtab.serving.board import Board, Note
from trimtab.serving.messages import HealthReply
from trimtab.serving.metrics import UNLOGGED, Meter
from trimtab.serving.readouts import Readouts

_REPORT_SECONDS = 0.2
_log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, engine: Engine, state: Path, board: Board, guard: Guard, openapi: dict[str, Any]
    ) -> None:
        self.guard, self.inspector = guard, Inspector(engine)
        self.engine, self.state, self.board, self.openapi = engine, state, board, openapi
        self.readouts = Readouts(state)
        self.is_simulated = (state / SIMULATED).exists()
        self._lane = board.claim()
        self.meter = Meter(self._lane)
        self._note: Note | None = None
        self._reporting, self._closed = threading.Lock(), threading.Event()
        self._report()
        threading.Thread(target=self._keep_reporting, name="report", daemon=True).start()

    def health(self) -> HealthReply:
        """Of the whole server: a problem in any process is a problem."""
        release = self._report()
        notes = self.board.notes()
        problems = {part: text for note in notes for part, text in note.problems.items()}
        return HealthReply(
            release=release,
            problems=problems,
            unlogged_requests=int(self.board.totals().get(UNLOGGED, 0)),
            status="degraded" if problems else "ok",
            workers=self.board.workers(),
        )

    def close(self) -> None:
        self._closed.set()
        self.engine.close()

    def _report(self) -> int:
        with self._reporting:
            health = self.engine.health()
            self.meter.follow(UNLOGGED, health.unlogged_requests)
            for what, count in dict(self.engine.counts).items():
                self.meter.follow(("engine", what), count)
            if (note := Note(health.release, dict(health.problems))) != self._note:
                self._lane.post(note)
                self._note = note
            return health.release

    def _keep_reporting(self) -> None:
        while not self._closed.wait(_REPORT_SECONDS):
            try:
                self._report()
            except Exception:
                _log.exception("could not report this worker's health")
