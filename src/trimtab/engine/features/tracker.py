"""Keep users' trails up with a store's events, by the rules of `prediction/behaviour/logged.py`."""

from collections.abc import Iterable, Mapping

import numpy as np

from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.engine.features.definition import Definition
from trimtab.engine.features.showings import columns_of
from trimtab.formula import Text, evaluate_text, fields
from trimtab.formula.text import plain_label
from trimtab.prediction.behaviour.features import ASKED_AT, ASKER, Behaviour
from trimtab.prediction.behaviour.shelves import Listed
from trimtab.prediction.behaviour.trails import Trails
from trimtab.prediction.history import KNOWN_AT
from trimtab.prediction.model import load_actions
from trimtab.state.records import Event, Showing


class Tracker:
    """One thread at a time may change it, and any may read `trails`."""

    def __init__(
        self,
        definition: Definition,
        behaviour: Behaviour,
        pages: Mapping[str, Showing],
        listed: Listed,
    ) -> None:
        """`pages` are the recent ones, which someone else keeps."""
        assert definition.folder
        self._behaviour, self._pages, self._listed = behaviour, pages, listed
        self._window = definition.recipe.window
        self._scene = definition.recipe.behaviour_inputs[1].get(names.SCENE)
        self._waiting: dict[str, list[Event]] = {}
        """Events whose page may yet come, and tell their user and their scene."""
        self.trails = Trails(load_actions(definition.folder))

    def add(self, events: Iterable[Event], new_pages: Iterable[Showing]) -> None:
        taken = [event for event in events if event.type in self._behaviour.kinds]
        for event in taken:
            if event.request_id and event.request_id not in self._pages:
                self._waiting.setdefault(event.request_id, []).append(event)
        for page in new_pages if self._waiting else ():
            taken += self._waiting.pop(page.request_id, ())
        if taken:
            actions = self._behaviour.actions(self._columns(taken), self._listed)
            # Twice the memory, for requests that are stamped before some of the events.
            self.trails.add(actions, 2 * self._behaviour.spec.memory)

    def forget(self, before: float) -> None:
        while self._waiting:
            request, events = next(iter(self._waiting.items()))
            if events[0].timestamp >= before:
                return
            del self._waiting[request]

    def _columns(self, events: list[Event]) -> Columns:
        pages, kinds = list(map(self._page, events)), self._behaviour.kinds
        return Columns.of(
            {
                names.USER: Text.of(event.user_id or "" for event in events),
                names.ITEM: Text.of(event.item_id or "" for event in events),
                names.CATEGORY: Text.of(plain_label(event.category or "") for event in events),
                "kind": np.array([kinds[event.type] for event in events]),
                names.VALUE: np.array([event.value for event in events], float),
                names.TIMESTAMP: np.array([event.timestamp for event in events]),
                KNOWN_AT: np.full(len(events), np.nan),
                ASKER: Text.of((page and page.user_id) or "" for page in pages),
                ASKED_AT: np.array([page and page.timestamp for page in pages], float),
                names.SCENE: self._scenes(pages),
            }
        )

    def _page(self, event: Event) -> Showing | None:
        page = self._pages.get(event.request_id or "")
        return page if page and event.timestamp - page.timestamp <= self._window else None

    def _scenes(self, pages: list[Showing | None]) -> Text:
        scenes = np.full(len(pages), "", object)
        filled = {at: (p, 0) for at, p in enumerate(pages) if p and p.columns[names.ITEM]}
        if self._scene is not None and filled:
            firsts = columns_of(list(filled.values()), fields([], [self._scene]))
            scenes[list(filled)] = evaluate_text(self._scene, firsts).strings()
        return Text.of(scenes)
