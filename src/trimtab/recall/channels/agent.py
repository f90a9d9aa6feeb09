"""A trained agent's choices: its network makes a state of the user's latest items, and the state
picks among item vectors, or down a tree of them."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data import names
from trimtab.data.episodes.recent import MOST_RECENT, SENT_FEEDBACK, Taking, feedback_of
from trimtab.data.shop import Catalogue
from trimtab.data.vectors import Matrix
from trimtab.errors import InputError
from trimtab.formula import parse
from trimtab.prediction.networks import Network
from trimtab.recall.channel import Channel, ChannelSettings, Count, Materials, Tables
from trimtab.recall.index import CELL, EMBEDDINGS, VECTOR, Index
from trimtab.recall.query import Query
from trimtab.recall.tree import TREE, Tree

NAME, HEAD, ITEMS = "agent", "head", "items"
_SHORTLIST = 4
"""Times as many items as are wanted."""


class AgentChannelSettings(ChannelSettings, frozen=True):
    agent: str | None = None
    """The folder that `trimtab agent train` wrote for it."""
    best: Count | None = None
    """So many are its likeliest items, and it draws the rest. By default as it was trained."""
    probes: Count = 32


class Head(msgspec.Struct, frozen=True):
    """The one row of the table `head`."""

    network: bytes
    """From the recent items' codes and their feedback to the state."""
    recent: Annotated[int, msgspec.Meta(ge=1, le=MOST_RECENT)]
    feedback: str = SENT_FEEDBACK
    repeats: bool = True
    best: int | None = None


class AgentChannel(Channel):
    Settings = AgentChannelSettings

    @classmethod
    def build(cls, materials: Materials, settings: AgentChannelSettings) -> Tables:
        from trimtab.recall.storage import load  # which imports the channels

        if settings.agent is None:
            raise InputError('name a folder of `trimtab agent train`, as agent = "agents/tpgr"')
        if NAME not in (tables := load(Path(settings.agent, "recall")).tables):
            raise InputError(f"{settings.agent}: this is no agent's folder")
        return tables[NAME]

    def __init__(
        self, tables: Tables, catalogue: Catalogue, settings: AgentChannelSettings
    ) -> None:
        self._head = head = msgspec.convert(tables[HEAD].row(0, named=True), Head)
        self._network, self._feedback = Network(head.network), parse(head.feedback)
        self._best, self._probes = settings.best or head.best, settings.probes
        ids = tables[ITEMS][names.ITEM].to_list()
        self._place_of = {item: place for place, item in enumerate(ids)}
        self._ids, self._codes = catalogue.ids, catalogue.codes(ids)
        self._search = Tree(tables[TREE]).likeliest if TREE in tables else self._nearest
        if TREE not in tables:
            table = tables[EMBEDDINGS]
            self._index = Index(table) if CELL in table else None
            self._vectors = np.ascontiguousarray(table[VECTOR].to_numpy())

    def state(self, query: Query) -> tuple[Matrix, Ints]:
        """With the recent items' places among its own, or -1."""
        takings, count = query.taken, self._head.recent
        if takings is None:
            takings = [Taking(0, self._ids[c]) for c in query.recent if 0 <= c < len(self._ids)]
        places, feedback = np.full((1, count), -1), np.zeros((1, count))
        if takings := takings[:count]:
            places[0, : len(takings)] = [self._place_of.get(each.item, -1) for each in takings]
            feedback[0, : len(takings)] = feedback_of(takings, self._feedback)
        return self._network.unchecked(places + 1, feedback)[0], places[0]

    def find(self, query: Query, allowed: Mask, count: int) -> Ints:
        (state, recent), depth = self.state(query), _SHORTLIST * count + self._head.recent
        while True:
            places, logits = self._search(state, depth)
            codes = self._codes[places]
            is_open = (codes >= 0) & allowed[codes]
            is_open &= self._head.repeats or ~np.isin(places, recent)
            if is_open.sum() >= count or depth >= len(self._codes):
                break
            depth *= _SHORTLIST
        codes, logits = codes[is_open], logits[is_open].astype(float)
        if self._best is not None:
            logits += np.random.default_rng(query.seed).gumbel(size=len(logits))
            logits[: self._best] = np.inf
        return codes[np.argsort(-logits, kind="stable")[:count]]

    def _nearest(self, state: Matrix, count: int) -> tuple[Ints, Floats]:
        if self._index:
            probes = max(self._probes, count // 20)
            (logits,), (places,) = self._index.search(state[None], count, probes)
            return places[places >= 0], logits[places >= 0]
        logits = self._vectors @ state
        places = np.argpartition(-logits, min(count, len(logits)) - 1)[:count]
        places = places[np.argsort(-logits[places], kind="stable")]
        return places, logits[places]
