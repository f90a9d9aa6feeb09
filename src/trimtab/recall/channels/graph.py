"""Neighbours by the cosine of GraphSAGE embeddings, which items without history have too."""

from typing import Annotated

import msgspec
import numpy as np

from trimtab.data.times import parse_duration
from trimtab.recall.channel import Count, Materials, NotNegative, Positive, Tables
from trimtab.recall.channels.learned import LearnedSettings
from trimtab.recall.channels.neighbours import NEIGHBOURS, NeighbourChannel
from trimtab.recall.index import EMBEDDINGS, VECTOR, Index, embedding_table
from trimtab.recall.pairs import Neighbours, neighbour_table

_Few = Annotated[int, msgspec.Meta(ge=1, le=50)]
_QUERIES_AT_ONCE = 4096


class GraphSettings(LearnedSettings, frozen=True):
    top: Count = 100
    recent: Count = 10
    history: NotNegative = 0.3
    visit_gap: str = "30m"
    window: _Few = 3
    """Items this many steps apart in a visit, or fewer, are joined by an edge."""
    tau: Positive = 0.5
    """An edge's weight falls by e for each `tau` between the logs of the two prices."""
    fanout: _Few = 10
    negatives: _Few = 5

    def __post_init__(self) -> None:
        parse_duration(self.visit_gap)


class Graph(NeighbourChannel):
    Settings = GraphSettings

    @classmethod
    def build(cls, materials: Materials, settings: GraphSettings) -> Tables:
        vectors = materials.learn(materials.shop, settings)[VECTOR]
        table = embedding_table(vectors, materials.seed)
        index, parts = Index(table), list[Neighbours]()
        for start in range(0, len(vectors), _QUERIES_AT_ONCE):
            asked = vectors[start : start + _QUERIES_AT_ONCE]
            cosines, found = index.search(asked, settings.top + 1, settings.probes)
            items = np.arange(start, start + len(asked), dtype=np.int32)[:, None]
            kept = (found >= 0) & (found != items) & (cosines > 0)
            kept &= kept.cumsum(axis=1) <= settings.top
            anchors = np.broadcast_to(items, found.shape)
            parts.append((anchors[kept], found[kept].astype(np.int32), cosines[kept]))
        return {NEIGHBOURS: neighbour_table(parts), EMBEDDINGS: table}
