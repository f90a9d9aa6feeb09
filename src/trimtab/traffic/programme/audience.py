"""Tells `Preference` and `ExtraTraffic` of pages and clicks."""

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.traffic.books.feeds import key_of
from trimtab.traffic.books.index import Records
from trimtab.traffic.programme.preference import Likings, Preference
from trimtab.traffic.programme.preference_traffic import ExtraTraffic
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.showings import Showings


class Audience:
    def __init__(self, users: pl.DataFrame | None) -> None:
        self.preference, self.traffic = Preference(users), ExtraTraffic()
        self.packed = b""
        """The likings, for plans."""

    def learn(self, now: float) -> None:
        self.packed = self.preference.learn(now).to_bytes()

    def restore(self, packed: bytes) -> None:
        if packed:
            self.preference.likings, self.packed = Likings.from_bytes(packed), packed

    def served(
        self, roster: Roster, shown: Showings, rows: Ints, times: Floats, extra: Floats
    ) -> None:
        batch, given = shown.batch, shown.given
        entries = given.pages.rows[rows[given.pages.rows] >= 0]
        own, requests, exposure = rows[entries], shown.requests[entries], given.exposure[entries]
        is_new = ~np.isnan(roster["known"][own])
        named = (batch.user_keys != batch.request_keys)[requests]
        expected = exposure * shown.clicks[entries] * roster["click_factor"][own]
        showings = batch.user_keys[requests], times[requests], is_new, expected
        self.preference.shown(*(part[named] for part in showings))
        sums = (np.bincount(requests, a, len(batch)) for a in (extra[entries], exposure * is_new))
        self.traffic.served(self.preference.likings.bands(batch.user_keys), *sums)

    def clicked(self, roster: Roster, clicks: Records) -> None:
        is_new = ~np.isnan(roster["known"][roster.find(clicks["item"])])
        named = clicks["user"] != key_of("")
        self.preference.clicked(clicks["user"][named], clicks["time"][named], is_new[named])
        self.traffic.clicked(self.preference.likings.bands(clicks["user"][is_new]))
