"""Tells `Preference`, `ExtraTraffic` and the personalised DQN of pages and clicks."""

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.traffic.books.feeds import key_of
from trimtab.traffic.books.index import Records
from trimtab.traffic.programme.preference import Likings, Preference
from trimtab.traffic.programme.preference_traffic import ExtraTraffic
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.showings import Showings
from trimtab.traffic.programme.targeting.targeter import Targeter


class Audience:
    def __init__(self, users: pl.DataFrame | None, dqn: str | None = None) -> None:
        self.targeter = Targeter(dqn)
        self.preference, self.traffic = Preference(users), ExtraTraffic()
        self.packed = b""
        """The likings, for plans."""

    def learn(self, now: float) -> None:
        self.packed = self.preference.learn(now).to_bytes()

    def for_plan(self, now: float, by_preference: bool) -> dict[str, bytes]:
        """The network takes the likings in, so they do not scale its bids again."""
        likings = self.preference.likings if by_preference else Likings.none()
        targets = self.targeter.packed(now, likings)
        scales_bids = by_preference and not targets
        return {"likings": self.packed if scales_bids else b"", "targets": targets}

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
        own_showings = showings[0], shown.items[entries], *showings[1:3]
        predicted = exposure * shown.clicks[entries]
        self.targeter.shown(*(part[named] for part in (*own_showings, predicted)))
        amounts = extra[entries], exposure * is_new
        sums = (np.bincount(requests, a, len(batch)).astype(float) for a in amounts)
        self.traffic.served(self.preference.likings.bands(batch.user_keys), *sums)

    def clicked(self, roster: Roster, clicks: Records) -> None:
        is_new = ~np.isnan(roster["known"][roster.find(clicks["item"])])
        named = clicks["user"] != key_of("")
        self.preference.clicked(clicks["user"][named], clicks["time"][named], is_new[named])
        own_clicks = clicks["user"], clicks["item"], clicks["time"], is_new
        self.targeter.clicked(*(part[named] for part in own_clicks))
        self.traffic.clicked(self.preference.likings.bands(clicks["user"][is_new]))
