"""One scene's recall at work: from a user and an anchor to a request with candidates."""

import zlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from trimtab.arrays import Ints
from trimtab.data import names
from trimtab.engine.attributes import Attributes
from trimtab.engine.campaigns.noticeboard import Noticeboard
from trimtab.engine.campaigns.stored import Booked
from trimtab.engine.candidates import Candidates
from trimtab.engine.cells import identifier, text
from trimtab.engine.features import Features
from trimtab.engine.messages import RankRequest, RecommendRequest
from trimtab.engine.needs import Needs
from trimtab.engine.recents import Recents
from trimtab.engine.recommending.places import Places
from trimtab.engine.recommending.stock import ShopItems
from trimtab.errors import FieldError
from trimtab.formula import Text
from trimtab.prediction.behaviour.spec import ANCHOR, ANCHOR_PRICE
from trimtab.recall.blend import Recall
from trimtab.recall.columns import SOURCES, RecallColumns
from trimtab.recall.query import Query
from trimtab.recall.recollection import Recollection


class _Recalled(dict[str, Any]):
    """Columns, and their items' codes in the catalogue."""

    codes: Ints


class Recommender:
    """It belongs to one lineup, so a changed items table or booking makes a new one."""

    def __init__(
        self,
        recall: Recall,
        items: Attributes | None,
        features: Features | None,
        booked: Mapping[str, Booked],
        needs: Needs,
        recents: Recents | None = None,
    ) -> None:
        assert items is None or isinstance(items, ShopItems)
        recall = recall.widened(items.catalogue) if items else recall
        catalogue, behaviour = recall.catalogue, features and features.behaviour
        self._recall, self._items, self._features = recall, items, features
        self._memory = needs.memory
        self._columns, self._places = RecallColumns(recall), Places(catalogue, items, booked)
        self._recollection = Recollection(behaviour, catalogue) if behaviour else None
        self._allowed, self._rows, self._recents = recall.in_stock, None, recents
        self._categories: Text | None = None
        if items:
            self._rows = items.places(catalogue.ids.tolist())
            self._allowed = items.can_offer(self._rows, needs.treatments[()].policy)
            if names.CATEGORY in items:
                self._categories = text(items.cells(names.CATEGORY, self._rows), names.CATEGORY)
        self._natural = np.uint64(sum(1 << n for n, own in enumerate(recall.is_natural) if own))
        self._label = cache(lambda bits: recall.source_names(np.array([bits], np.uint64))[0])

    def request(
        self,
        asked: RecommendRequest,
        request_id: str,
        user_id: str | None,
        timestamp: float,
        scene: str,
        board: Noticeboard,
    ) -> RankRequest:
        catalogue, context = self._recall.catalogue, dict(asked.context or {})
        if ANCHOR in context:
            raise FieldError(f"context.{ANCHOR}", "it belongs beside user_id, not in the context")
        anchor = None if asked.anchor_id is None else identifier(asked.anchor_id, ANCHOR)
        query = self._query(user_id, timestamp, catalogue.code_of.get(anchor or "", -1))
        query.seed = zlib.crc32(request_id.encode(errors="replace"))
        if self._recents and (taken := self._recents.before(user_id, timestamp)):
            query.taken = taken
        promoted = self._places.at(board, scene, timestamp)
        new = self._places.of_programme(board, scene, query, self._allowed)
        query.campaigns = [*promoted, new] if len(new) else promoted
        if asked.shown:
            shown = (identifier(item, f"shown[{at}]") for at, item in enumerate(asked.shown))
            query.exclude = catalogue.codes(shown)
        elif asked.shown is None and self._memory and user_id and self._features:
            since = timestamp - self._memory
            recent = self._features.recently_shown(user_id, scene, since, request_id)
            query.exclude = catalogue.codes(recent)
        found = self._recall.find(query, self._allowed)
        codes = found.items.astype(np.intp)  # or else each look-up by them would convert them
        columns = _Recalled({names.ITEM: catalogue.ids[codes].tolist()})
        columns[SOURCES] = list(map(self._label, found.sources.tolist()))
        columns.update(self._columns.of(found))
        columns.codes = codes
        if len(new):
            is_placed = np.isin(found.items, new) & (found.sources & self._natural == 0)
            columns[names.PROGRAMME_PLACE] = is_placed.astype(int).tolist()
        context[ANCHOR] = anchor
        own = asked.timestamp, asked.scene, context, asked.shown, asked.explain
        return RankRequest(request_id, columns, user_id, *own)

    def complete(self, candidates: Candidates, sent: object) -> None:
        """The anchor's price, and what recall would say of candidates that came from elsewhere."""
        constants = candidates.constants
        if isinstance(sent, _Recalled):
            candidates.coded[names.ITEM] = Text(sent.codes, self._recall.catalogue.ids)
            candidates.places = None if self._rows is None else self._rows[sent.codes]
            if self._categories is not None and names.CATEGORY not in candidates:
                candidates.coded[names.CATEGORY] = self._categories[sent.codes].trimmed()
        for name in self._columns.names:
            if name not in candidates:
                constants[name] = 0.0
        if ANCHOR_PRICE not in candidates.columns and constants.get(ANCHOR_PRICE) is None:
            anchor = constants.get(ANCHOR)
            price = self._items.cell(names.PRICE, str(anchor)) if self._items and anchor else None
            constants[ANCHOR_PRICE] = price if price == price else None

    def warm_up(self) -> None:
        query = self._query("user", 0.0, 0)
        query.campaigns = [np.zeros(1, np.int32)]
        self._recall.find(query, self._allowed)
        if self._features and (behaviour := self._features.behaviour):
            behaviour.shelves.items(Text(query.campaigns[0], self._recall.catalogue.ids))

    def _query(self, user_id: str | None, timestamp: float, anchor: int) -> Query:
        if user_id and self._features and self._recollection:
            trails = self._features.trails(user_id, timestamp)
            return self._recollection.query(trails, user_id, timestamp, anchor)
        return Query(anchor)
