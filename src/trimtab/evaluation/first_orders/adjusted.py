"""Doubly robust difference in differences (Sant'Anna and Zhao, 2020), over new-category rows.

Those who order are keener than those who do not, in ways that no log records. A lasting keenness
raises their orders before the page as much as after, so the outcome is the change between the two.
"""

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.evaluation.clusters import Clusters
from trimtab.evaluation.estimate import Estimate
from trimtab.evaluation.first_orders.reading import Explored
from trimtab.evaluation.offpolicy.reward_model import by_frequency, rates_apart
from trimtab.formula import evaluate_text

MOST_LIKELY = 0.9
"""Where an order is surer than this, too few users who did not order are left to compare with."""
OUTCOMES_PER_LEAF = 2_000
"""Many, because the rows of a user share their outcome."""


class Comparison:
    """Between the shown rows of a new category that were ordered and those that were not."""

    def __init__(self, log: Explored, seed: int) -> None:
        rows = np.flatnonzero(log.is_new & (log.attention > 0))
        pages, columns = log.batch.requests_of(rows), log.batch.columns[rows]
        users, self.ordered, self._later = log.users[pages], log.ordered[rows], log.later[pages]
        self.categories, self._clusters = evaluate_text(log.category, columns), Clusters(users)
        # Earlier orders are no feature: matching on their luck would bring the bias back.
        known = [log.expected[rows], log.attention[rows], log.times[pages], log.features[rows]]
        features = np.column_stack([*known, by_frequency(log.category, columns)])
        prior = log.expected[rows] * log.attention[rows]
        prior = prior + 0.1 * (prior.mean() or 1)
        chances = prior * rates_apart(features, 1, self.ordered, prior, users, seed)
        self.too_sure = float(np.mean(chances[self.ordered > 0] > MOST_LIKELY))
        chances = np.clip(chances, 0, MOST_LIKELY)
        self._stands_in = (1 - self.ordered) * chances / (1 - chances)
        change = self._later - log.earlier[pages]
        self._surprise: Floats = change - rates_apart(
            features, 1, change, 1 - self.ordered, users, seed, OUTCOMES_PER_LEAF
        )

    def effect(self, rows: Ints | slice = slice(None)) -> Estimate:
        """On those who ordered. It is right if either of the two models is."""
        mean = self._clusters.mean
        return mean(self._surprise, self.ordered, rows) - mean(
            self._surprise, self._stands_in, rows
        )

    def naive(self) -> Estimate:
        mean = self._clusters.mean
        return mean(self._later, self.ordered) - mean(self._later, 1 - self.ordered)
