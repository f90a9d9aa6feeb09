"""What recall tells a predictor about its candidates: the same for a log and a live request."""

import numpy as np

from trimtab.arrays import Floats
from trimtab.recall.blend import Recall
from trimtab.recall.channels.popular import scores_for
from trimtab.recall.pairs import SCORE
from trimtab.recall.query import CandidateLists, Candidates

SOURCES = "sources"
FUSION, POPULARITY = "recall_score", "item_popularity"


class RecallColumns:
    """`rank_CHANNEL` is from 1, and 0 if the channel did not offer the item. A campaign's place
    says nothing of the item, so it counts in none of them."""

    def __init__(self, recall: Recall) -> None:
        kinds = [recall.plans[name].kind for name in recall.blended]
        ranked = np.flatnonzero(recall.is_natural).tolist()
        self._ranked = {f"rank_{recall.blended[at]}": at for at in ranked}
        self.names = [*self._ranked, FUSION, POPULARITY]
        self._popularity = np.zeros(len(recall.catalogue))
        if "popular" in kinds:
            tables = recall.tables[recall.blended[kinds.index("popular")]]
            # Against the mean item, so that it does not grow with the shop's history.
            mean = tables["scores"][SCORE].to_numpy().mean() or 1
            self._popularity = scores_for(recall.catalogue, tables) / mean

    def of(self, found: Candidates | CandidateLists) -> dict[str, Floats]:
        ranks = found.ranks.T.astype(float, order="C")
        columns = {name: ranks[at] for name, at in self._ranked.items()}
        return columns | {FUSION: found.fusion, POPULARITY: self._popularity.take(found.items)}
