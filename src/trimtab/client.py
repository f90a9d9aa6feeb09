"""A client for `trimtab serve`. Ranking and sending events import neither NumPy nor Polars."""

import logging
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib import parse

import msgspec

from trimtab.engine.inspection.messages import Efficiency, Explanation, LoggedRequest, Preview
from trimtab.engine.messages import (
    EventMessage,
    EventsReply,
    RankReply,
    RankRequest,
    RecommendRequest,
    Sample,
    SamplesReply,
)
from trimtab.engine.programme.messages import Directed, Directive, DirectivesReply
from trimtab.errors import InputError
from trimtab.serving.connections import Connections
from trimtab.serving.connections import RequestError as RequestError
from trimtab.serving.connections import ServerError as ServerError
from trimtab.serving.messages import (
    ACTOR_HEADER,
    DeployRequest,
    EndRequest,
    EraseRequest,
    ExplainRequest,
    HealthReply,
    PreviewRequest,
    RollbackRequest,
    UndoRequest,
)

if TYPE_CHECKING:
    from trimtab.data.config import ConfigSource
    from trimtab.engine.campaigns.messages import BoostsReply, Confirmation, Deleted, Status
    from trimtab.engine.programme.standings import FunnelPage, ItemStatus, ProgrammeStatus
    from trimtab.jobs.deploy import ReleaseSummary
    from trimtab.jobs.live_experiments import Standing
    from trimtab.ranking.policy import Policy
    from trimtab.state.audit import Change
    from trimtab.state.erasure import Erased
    from trimtab.traffic.campaign import Campaign
    from trimtab.traffic.history import Record
    from trimtab.traffic.quoting.result import Quote

    _Terms = Campaign | Mapping[str, Any]

FALLBACK = "fallback"
"""The `policy` of a page that the server did not rank."""
_OPERATOR_SECONDS = 600.0
_log = logging.getLogger(__name__)
Reply = TypeVar("Reply")


class Client:
    """Share one among threads. It raises `RequestError` or `ServerError`.

    `timeout` is the seconds that a call may take, with its `retries`. With `fallback`, a number of
    slots, `rank` returns the first candidates instead of raising `ServerError`. Operator calls
    send `admin_token`, or else `token`. The audit trail has their changes under the name `actor`.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        timeout: float = 5.0,
        *,
        retries: int = 2,
        fallback: int | None = None,
        admin_token: str | None = None,
        actor: str | None = None,
    ) -> None:
        if not timeout > 0:
            raise InputError("timeout: expected seconds, above zero")
        if fallback is not None and (type(fallback) is not int or fallback < 1):
            raise InputError("fallback: expected the number of items on a page, such as 10")
        self._connections = Connections(url)
        self._token, self._admin_token = _checked(token), _checked(admin_token or token)
        self._timeout, self._retries, self._fallback = timeout, retries, fallback
        self._signature = {ACTOR_HEADER: parse.quote(actor)} if actor else {}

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

    def book(
        self,
        name: str,
        campaign: "_Terms",
        *,
        force: bool = False,
        quote: bool = True,
        if_version: str | None = None,
    ) -> "Confirmation":
        """With `if_version`, it is refused unless that is still its `version`; "" is for a new one.

        The other options are those of `trimtab campaign book`.
        """
        from trimtab.engine.campaigns.messages import Confirmation

        query = parse.urlencode({"force": int(force), "no_quote": int(not quote)})
        return self._operate(
            f"{_campaign(name)}?{query}", campaign, Confirmation, "PUT", if_version
        )

    def quote(self, name: str, campaign: "_Terms") -> "Quote":
        from trimtab.traffic.quoting.result import Quote

        return self._operate(f"{_campaign(name)}/quote", campaign, Quote)

    def campaign(self, name: str) -> "Status":
        from trimtab.engine.campaigns.messages import Status

        return self._operate(_campaign(name), None, Status)

    def campaigns(self) -> "list[Status]":
        from trimtab.engine.campaigns.messages import Status

        return self._operate("/v1/campaigns", None, list[Status])

    def campaign_history(self, name: str) -> "list[Record]":
        from trimtab.traffic.history import Record

        return self._operate(f"{_campaign(name)}/history", None, list[Record])

    def preview(self, items: str) -> Preview:
        """The items that a campaign's condition selects."""
        return self._operate("/v1/preview", PreviewRequest(items), Preview)

    def delete_campaign(self, name: str, *, if_version: str | None = None) -> "Deleted":
        from trimtab.engine.campaigns.messages import Deleted

        return self._operate(_campaign(name), None, Deleted, "DELETE", if_version)

    def start_programme(self, programme: "ConfigSource") -> "ProgrammeStatus":
        """Or change it. `programme` is a TOML file on this machine, or a dictionary."""
        from trimtab.engine.programme.standings import ProgrammeStatus
        from trimtab.traffic.programme.settings import read_settings

        return self._operate("/v1/programme", read_settings(programme), ProgrammeStatus, "PUT")

    def programme(self) -> "ProgrammeStatus":
        from trimtab.engine.programme.standings import ProgrammeStatus

        return self._operate("/v1/programme", None, ProgrammeStatus)

    def stop_programme(self) -> "ProgrammeStatus":
        from trimtab.engine.programme.standings import ProgrammeStatus

        return self._operate("/v1/programme", None, ProgrammeStatus, "DELETE")

    def funnel(self, **options: str | int) -> "FunnelPage":
        """The options are `stage`, `tier`, `search`, `sort`, `page` and `limit`."""
        from trimtab.engine.programme.standings import FunnelPage

        return self._operate(f"/v1/programme/items?{parse.urlencode(options)}", None, FunnelPage)

    def programme_item(self, item_id: str | int) -> "ItemStatus":
        from trimtab.engine.programme.standings import ItemStatus

        query = parse.urlencode({"item_id": item_id})
        return self._operate(f"/v1/programme/item?{query}", None, ItemStatus)

    def direct(self, action: str, items: str | int | Iterable[str | int]) -> Directed:
        """Enrol, remove, suspend or prioritise one item or many, or reverse that."""
        listed = [items] if isinstance(items, str | int) else items
        return self.apply_directives({"item_id": item, "action": action} for item in listed)

    def apply_directives(self, directives: Iterable[Directive | Mapping[str, Any]]) -> Directed:
        return self._operate("/v1/directives", list(directives), Directed)

    def upload_directives(self, table: Any, action: str | None = None) -> Directed:
        """A file on this machine, or a frame. `action` is for the rows that name none."""
        from trimtab.engine.programme.uploads import read_directives

        return self.apply_directives(Directive(*row) for row in read_directives(table, action))

    def directives(self) -> DirectivesReply:
        return self._operate("/v1/directives", None, DirectivesReply)

    def pause(self) -> Directed:
        """Every campaign and the programme."""
        return self._operate("/v1/pause", None, Directed, "PUT")

    def resume(self) -> Directed:
        return self._operate("/v1/pause", None, Directed, "DELETE")

    def health(self) -> HealthReply:
        return self._call("/healthz", None, HealthReply)

    def releases(self) -> "list[ReleaseSummary]":
        from trimtab.jobs.deploy import ReleaseSummary

        return self._operate("/v1/releases", None, list[ReleaseSummary])

    def deploy(
        self,
        policy: "Policy | Mapping[str, Any] | str | os.PathLike[str]",
        *,
        scene: str | None = None,
        arm: str | None = None,
        share: float | None = None,
        shadow: bool = False,
        force: bool = False,
    ) -> "ReleaseSummary":
        """Send a policy from this machine. The options are those of `trimtab deploy`."""
        from trimtab.jobs.deploy import ReleaseSummary
        from trimtab.ranking.storage import load_policy, to_stored

        content = msgspec.to_builtins(to_stored(load_policy(policy)))
        request = DeployRequest(content, scene, arm, share, shadow, force)
        return self._operate("/v1/releases", request, ReleaseSummary)

    def rollback(self, to: int | None = None) -> "ReleaseSummary":
        from trimtab.jobs.deploy import ReleaseSummary

        return self._operate("/v1/rollback", RollbackRequest(to), ReleaseSummary)

    def experiment(self, layer: str) -> "Standing":
        """How the arms of a running experiment compare."""
        from trimtab.jobs.live_experiments import Standing

        return self._operate(_experiment(layer), None, Standing)

    def end_experiment(self, layer: str, keep: str | None = None) -> "ReleaseSummary":
        """Everyone gets the policy of the arm to `keep`, or else their scene's."""
        from trimtab.jobs.deploy import ReleaseSummary

        return self._operate(f"{_experiment(layer)}/end", EndRequest(keep), ReleaseSummary)

    def efficiency(self) -> Efficiency:
        return self._operate("/v1/efficiency", None, Efficiency)

    def requests(self, limit: int = 100, *, user_id: str | None = None) -> list[LoggedRequest]:
        """The latest that were logged, newest first."""
        query = _query(limit=limit, user_id=user_id)
        return self._operate(f"/v1/requests?{query}", None, list[LoggedRequest])

    def explain(self, request_id: str | int, item_id: str | int | None = None) -> Explanation:
        """Why each item of a logged page is where it is."""
        return self._operate("/v1/explain", ExplainRequest(request_id, item_id), Explanation)

    def audit(
        self,
        limit: int = 100,
        *,
        before: int | None = None,
        kind: str | None = None,
        subject: str | None = None,
    ) -> "list[Change]":
        """Who changed what, newest first."""
        from trimtab.state.audit import Change

        query = _query(limit=limit, before=before, kind=kind, subject=subject)
        return self._operate(f"/v1/audit?{query}", None, list[Change])

    def undo(self, number: int) -> "Change":
        from trimtab.state.audit import Change

        return self._operate("/v1/undo", UndoRequest(number), Change)

    def erase(self, user_id: str | int) -> "Erased":
        from trimtab.state.erasure import Erased

        return self._operate("/v1/erase", EraseRequest(user_id), Erased)

    def close(self) -> None:
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, path: str, message: object, reply: type[Reply]) -> Reply:
        body = None if message is None else _encode(message)
        request = "POST" if body else "GET", path, body
        content = self._connections.call(*request, self._token, self._timeout, self._retries)
        return _decode(content, reply)

    def _operate(
        self,
        path: str,
        message: object,
        reply: type[Reply],
        method: str = "",
        if_version: str | None = None,
    ) -> Reply:
        """Never repeated: a second rollback would go further back."""
        body = None if message is None else _encode(message)
        timeout = max(self._timeout, _OPERATOR_SECONDS)
        request = method or ("POST" if body else "GET"), path, body
        headers = dict(self._signature)
        if if_version is not None:
            headers |= {"If-Match": f'"{if_version}"'} if if_version else {"If-None-Match": "*"}
        content = self._connections.call(*request, self._admin_token, timeout, None, headers)
        return _decode(content, reply)


def _campaign(name: str) -> str:
    return f"/v1/campaigns/{parse.quote(name, safe='')}"


def _experiment(layer: str) -> str:
    return f"/v1/experiments/{parse.quote(layer, safe='')}"


def _query(**options: object) -> str:
    return parse.urlencode({name: value for name, value in options.items() if value is not None})


def _checked(token: str | None) -> str | None:
    """http.client would quote a bad token in its error."""
    if token and not ((token := token.strip()).isascii() and token.isprintable()):
        raise InputError("token: expected printable ASCII")
    return token


def _plain(value: Any) -> Any:
    """Frames, arrays and their scalars, known by their methods so that nothing is imported."""
    if hasattr(value, "to_pydict"):
        return value.to_pydict()
    if hasattr(value, "columns"):
        return {name: value[name] for name in value.columns}
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("tolist", "to_list", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise InputError(f"a value of type {type(value).__name__} cannot be sent as JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _decode(content: bytes, reply: type[Reply]) -> Reply:
    try:
        return msgspec.json.decode(content, type=reply)
    except (ValueError, msgspec.DecodeError) as error:
        raise ServerError(f"the reply is not Trimtab's: {error}", 200) from None


def _in_given_order(request: RankRequest, slots: int) -> RankReply:
    sent = msgspec.json.decode(_encode(request))
    rows = sent["candidates"]
    ids = rows.get("item_id", []) if isinstance(rows, dict) else [r.get("item_id") for r in rows]
    shown = set(map(str, sent.get("shown", ())))
    distinct = dict.fromkeys(str(item) for item in ids if item is not None)
    items = list(islice((item for item in distinct if item not in shown), slots))
    return RankReply(str(sent["request_id"]), items, [0.0] * len(items), FALLBACK)
