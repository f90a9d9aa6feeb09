"""What recall tells a predictor about its candidates: the same for a log and a live request."""

import numpy as np

from trimtab.arrays import Floats
from trimtab.recall.blend import Recall
from trimtab.recall.pairs import SCORE
from trimtab.recall.query import CandidateLists, Candidates

SOURCES = "sources"
FUSION, POPULARITY = "recall_score", "item_popularity"


class RecallColumns:
    """`rank_CHANNEL` is from 1, and 0 if the channel did not offer the item. A campaign's place
    says nothing of the item, so it counts in none of them."""

    def __init__(self, recall: Recall) -> None:
        kinds = [recall.plans[name].kind for name in recall.blended]
        self._ranked = [at for at, kind in enumerate(kinds) if kind != "campaign"]
        self._ranks = [f"rank_{recall.blended[at]}" for at in self._ranked]
        self.names = [*self._ranks, FUSION, POPULARITY]
        self._popularity = np.zeros(len(recall.catalogue))
        if "popular" in kinds:
            scores = recall.tables[recall.blended[kinds.index("popular")]]["scores"][SCORE]
            # Against the mean item, so that it does not grow with the shop's history.
            self._popularity = scores.to_numpy() / (scores.to_numpy().mean() or 1)

    def of(self, found: Candidates | CandidateLists) -> dict[str, Floats]:
        ranks = found.ranks.T[self._ranked].astype(float, order="C")
        fusion = ((ranks > 0) / (10 + ranks)).sum(axis=0)
        return dict(zip(self.names, (*ranks, fusion, self._popularity[found.items]), strict=True))
