"""Swing's neighbours among dear items that are far below their price elsewhere. Off by default."""

from trimtab.formula import Column, Fields, fields
from trimtab.recall.channel import Materials, NotNegative, Positive, Tables
from trimtab.recall.channels.neighbours import NEIGHBOURS, NeighbourChannel
from trimtab.recall.channels.swing import SwingSettings, swing_table


class DiscountSettings(SwingSettings, frozen=True):
    fill: bool = False
    above: NotNegative = 500
    """The price that an item must exceed."""
    below: Positive = 0.7
    """The share of `reference` that its price must stay under."""
    reference: str = "outside_price"

    def item_fields(self) -> Fields:
        return fields([Column(self.reference)])


class Discount(NeighbourChannel):
    Settings = DiscountSettings

    @classmethod
    def build(cls, materials: Materials, settings: DiscountSettings) -> Tables:
        catalogue = materials.shop.catalogue
        limit = settings.below * catalogue.table[settings.reference].to_numpy()
        # A price just at the limit must not pass by a rounding error of the product.
        bargains = (catalogue.price > settings.above) & (catalogue.price < limit * (1 - 1e-12))
        return {NEIGHBOURS: swing_table(materials.shop, settings, materials.seed, bargains)}
