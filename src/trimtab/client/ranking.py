"""The calls that a site makes as it serves. They import neither NumPy nor Polars."""

import logging
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib import parse

import msgspec

from trimtab.client.calls import Caller, encode
from trimtab.engine.messages import (
    EventMessage,
    EventsReply,
    RankReply,
    RankRequest,
    RecommendRequest,
    Sample,
    SamplesReply,
)
from trimtab.serving.connections import ServerError

if TYPE_CHECKING:
    from trimtab.engine.campaigns.messages import BoostsReply


FALLBACK = "fallback"
"""The `policy` of a page that the server did not rank."""
_log = logging.getLogger("trimtab.client")


class RankingCalls(Caller):
    def rank(
        self,
        request_id: str | int,
        candidates: Any,
        *,
        user_id: str | int | None = None,
        timestamp: float | datetime | None = None,
        scene: str | None = None,
        context: dict[str, Any] | None = None,
        shown: list[str | int] | None = None,
        explain: bool = False,
    ) -> RankReply:
        """`candidates` is a dictionary of lists or arrays, a list of dictionaries, or a frame."""
        request = RankRequest(
            request_id, candidates, user_id, timestamp, scene, context, shown, explain
        )
        try:
            return self._call("/v1/rank", request, RankReply)
        except ServerError as error:
            if self._fallback is None:
                raise
            _log.warning("serving a page in the order given: %s", error)
            return _in_given_order(request, self._fallback)

    def recommend(
        self,
        user_id: str | int | None = None,
        anchor_id: str | int | None = None,
        *,
        context: dict[str, Any] | None = None,
        request_id: str | int | None = None,
        timestamp: float | datetime | None = None,
        scene: str | None = None,
        shown: list[str | int] | None = None,
        explain: bool = False,
    ) -> RankReply:
        """A page of the server's own candidates, so there is no fallback when it is away."""
        named = os.urandom(16).hex() if request_id is None else request_id  # a retry is logged once
        given = user_id, anchor_id, context, named, timestamp, scene, shown, explain
        return self._call("/v1/recommend", RecommendRequest(*given), RankReply)

    def events(self, events: Iterable[EventMessage | Mapping[str, Any]]) -> EventsReply:
        """Returns once they are on disk. After a `ServerError`, it is safe to send them again."""
        return self._call("/v1/events", list(events), EventsReply)

    def boosts(self, scene: str | None = None) -> "BoostsReply":
        """The live campaigns' selectors and prices, for a ranker that is not ours."""
        from trimtab.engine.campaigns.messages import BoostsReply

        query = "" if scene is None else f"?{parse.urlencode({'scene': scene})}"
        return self._call(f"/v1/boosts{query}", None, BoostsReply)

    def samples(self, samples: Iterable[Sample | Mapping[str, Any]]) -> SamplesReply:
        """Requests that such a ranker served. It is safe to send them again."""
        return self._call("/v1/samples", list(samples), SamplesReply)


def _in_given_order(request: RankRequest, slots: int) -> RankReply:
    sent = msgspec.json.decode(encode(request))
    rows = sent["candidates"]
    ids = rows.get("item_id", []) if isinstance(rows, dict) else [r.get("item_id") for r in rows]
    shown = set(map(str, sent.get("shown", ())))
    distinct = dict.fromkeys(str(item) for item in ids if item is not None)
    items = list(islice((item for item in distinct if item not in shown), slots))
    return RankReply(str(sent["request_id"]), items, [0.0] * len(items), FALLBACK)
