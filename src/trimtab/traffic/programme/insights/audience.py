"""Who clicks an item, beside who clicks anything."""

import numpy as np
import polars as pl
from msgspec import Struct
from scipy.special import betaincinv

from trimtab.arrays import Floats, Ints, Keys, Mask
from trimtab.data import names
from trimtab.traffic.programme.insights.groups import grouped
from trimtab.traffic.programme.keyed import Keyed, find, keys_of
from trimtab.traffic.programme.potential_traits import Attributes, traits_of
from trimtab.traffic.programme.preference import BANDS

FEW_CLICKS = 20
LIKING = "liking for new products"
_MOST_ATTRIBUTES = 8
_MOST_GROUPS = 6


class Segment(Struct, frozen=True):
    attribute: str
    group: str
    clicks: int
    share: float
    """Observed, of the item's clicks by users who are in any group of this attribute."""
    low: float
    high: float
    site_share: float
    stands_out: bool
    """Above the site's share, by more than luck gives to the best of so many groups."""


class Audiences:
    """Clicks are counted for at most 53 groups of users, so an item takes about 200 bytes."""

    def __init__(self, users: Attributes | None = None) -> None:
        self._groups = [(LIKING, band) for band in BANDS]
        keys = np.zeros(0, np.uint64) if users is None else keys_of(users, names.USER)
        order = np.argsort(keys)
        columns: list[Ints] = []
        for name, trait in ({} if users is None else traits_of(users)).items():
            text = grouped(trait, _MOST_GROUPS, 3) if len(columns) < _MOST_ATTRIBUTES else None
            if text is not None and (text.codes >= 0).mean() > 0.2:
                columns.append(np.where(text.codes < 0, -1, text.codes + len(self._groups))[order])
                self._groups += [(name, label) for label in text.labels]
        self._users = keys[order]
        self._memberships = np.full((len(keys) + 1, len(columns)), -1, np.int8)
        for place, column in enumerate(columns):
            self._memberships[:-1, place] = column
        self._items = Keyed(("clicks", np.uint32, len(self._groups)))
        self._site = np.zeros(len(self._groups))

    def clicked(self, items: Keys, users: Keys, times: Floats, bands: Ints, is_new: Mask) -> None:
        groups = np.column_stack([bands, self._memberships[find(self._users, users)]])
        self._site += np.bincount(groups[groups >= 0], minlength=len(self._site))
        places, groups = self._items.touch(items[is_new], times[is_new]), groups[is_new]
        rows = places[np.nonzero(groups >= 0)[0]]
        np.add.at(self._items.records["clicks"], (rows, groups[groups >= 0]), 1)

    def frames(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        groups = pl.DataFrame(self._groups, ["attribute", "group"], orient="row")
        return self._items.frame(), groups.with_columns(clicks=self._site)

    def restore(self, items: pl.DataFrame, groups: pl.DataFrame) -> None:
        """A group that the table of users did not have then starts at zero."""
        known = {group: at for at, group in enumerate(groups.drop("clicks").iter_rows())}
        places = np.array([known.get(group, -1) for group in self._groups])
        clicks = items["clicks"].to_numpy().reshape(-1, len(groups))[:, places] * (places >= 0)
        self._items.restore(
            key=items["key"].to_numpy(), time=items["time"].to_numpy(), clicks=clicks
        )
        self._site = groups["clicks"].to_numpy()[places] * (places >= 0)

    def of(self, item: Keys) -> list[Segment]:
        """Those that stand out come first. An attribute with too few clicks is left out."""
        clicks, found = self._items.of(item)["clicks"][0].astype(int), []
        attributes = np.array([attribute for attribute, _ in self._groups])
        for place, (attribute, group) in enumerate(self._groups):
            own, total = int(clicks[place]), int(clicks[attributes == attribute].sum())
            if total >= FEW_CLICKS and self._site[place]:
                usual = float(self._site[place] / self._site[attributes == attribute].sum())
                tails = 0.025, 0.975, 0.05 / len(self._groups)
                low, high, sure = betaincinv(own + 0.5, total - own + 0.5, tails).tolist()
                share = own / total
                bounds = min(low, share), max(high, share)
                stands_out = own > 2 and sure > usual
                found.append(Segment(attribute, group, own, share, *bounds, usual, stands_out))
        return sorted(found, key=lambda segment: not segment.stands_out)
