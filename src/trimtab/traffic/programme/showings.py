"""Pages as they were shown, beside those that the policy alone would have shown."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trimtab.arrays import Floats, Ints, Keys, Mask
from trimtab.data.batch import Batch
from trimtab.formula import evaluate
from trimtab.ranking.page import Pages
from trimtab.ranking.policy import Policy
from trimtab.traffic.auction import Auction, Outcome
from trimtab.traffic.programme.plan import reserved_rows
from trimtab.traffic.programme.settings import Settings


@dataclass(frozen=True)
class Showings:
    """Arrays have a value for each candidate that may take a slot."""

    given: Outcome
    clicks: Floats
    orders: Floats
    sales: Floats
    """Predicted, at exposure 1. What is missing or negative is 0."""

    @classmethod
    def of(cls, settings: Settings, policy: Policy, batch: Batch, pages: Pages) -> "Showings":
        auction = Auction(policy, batch, {})
        rates = (evaluate(rate, auction.batch.columns) for rate in settings.rates(policy))
        clicks, orders, sales = (np.where((r > 0) & (r < 1e30), r, 0.0) for r in rates)
        return cls(Outcome.shown_as(auction, pages), clicks, orders, sales)

    @property
    def batch(self) -> Batch:
        return self.given.auction.batch

    @cached_property
    def reserved(self) -> Mask:
        return reserved_rows(self.batch)

    @cached_property
    def natural(self) -> Outcome:
        """With no boost, and no place in recall."""
        auction, own = self.given.auction, ~self.reserved
        if own.all():
            return auction.natural
        pages = auction.policy.fill(self.batch.keep_rows(own), auction.scores[own])
        return Outcome(auction, replace(pages, rows=np.flatnonzero(own)[pages.rows]))

    @cached_property
    def items(self) -> Keys:
        return self.batch.item_keys[self.batch.items.codes]

    @cached_property
    def requests(self) -> Ints:
        return self.batch.per_row(np.arange(len(self.batch)))

    @cached_property
    def weights(self) -> Floats:
        return self.batch.per_row(self.batch.weights)

    @cached_property
    def chance(self) -> Floats:
        """Of a slot, for the average candidate of the request."""
        return self.rivals(self.natural.shown)

    def rivals(self, values: Floats) -> Floats:
        """The mean over the candidates that each row's request had by itself."""
        own = ~self.reserved
        return (self._summed(values * own) / self._summed(own).clip(1))[self.requests]

    def extra(self, boosted: Mask) -> Floats:
        """1 where a boosted item has a slot that it would not have had."""
        return ((self.given.shown > self.natural.shown) & boosted).astype(float)

    def cost(self, boosted: Mask, sales: Floats) -> Floats:
        """What the items that fell have lost, shared among those that entered the page."""
        lost = self._summed((self.natural.exposure - self.given.exposure).clip(0) * sales)
        entered = self._summed(self.given.shown > self.natural.shown).clip(1)
        return self.extra(boosted) * (lost / entered)[self.requests]

    def _summed(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.requests, values, len(self.batch)).astype(float)
