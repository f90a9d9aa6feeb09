"""The routes of campaigns: booking for operators, and boosts for a ranker that is not ours."""

import re
from typing import Annotated, TypeVar

from msgspec import Meta

from trimtab.engine.campaigns.edits import ABSENT, ANY
from trimtab.engine.campaigns.messages import BoostsReply, Confirmation, Deleted, Status
from trimtab.engine.messages import MAX_SAMPLES, Sample, SamplesReply
from trimtab.errors import FieldError
from trimtab.serving.routes import Access, Call, Route
from trimtab.serving.service import Service
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.history import Record
from trimtab.traffic.quoting.result import Quote

_ONE = "/v1/campaigns/{name}"
_EXAMPLE = {
    "items": "is_new == 1",
    "goal": {"metric": "impressions", "total": 50_000},
    "start": "2027-06-01T00:00:00Z",
    "end": "2027-06-08T00:00:00Z",
}
_FLAGS = {
    "force": "Take a goal above the ceiling, or a column that no request has brought yet.",
    "no_quote": "Book without a quote, which is quicker.",
}
IF_MATCH = {"If-Match": "The ETag that you read. If it has changed since, the reply is 412."}
_IF_NEW = {"If-None-Match": "With *, the reply is 412 if the name is taken."}
Tagged = TypeVar("Tagged", bound=Status)


def book(service: Service, call: Call) -> Confirmation:
    """Book a campaign, or change one.

    It is safe to repeat, and a changed campaign keeps what it has delivered. The reply has a quote
    once there is traffic to make one from.
    """
    force, quote = call.flag("force"), not call.flag("no_quote")
    booked = service.engine.campaigns.book(
        call.name, call.body, force=force, quote=quote, if_version=expected_version(call)
    )
    return _tagged(call, booked)


def quote(service: Service, call: Call) -> Quote:
    """Quote a campaign beside those that are booked, without booking it."""
    return service.engine.campaigns.quote(call.name, call.body)


def campaign(service: Service, call: Call) -> Status:
    """Give a campaign and its delivery, with every event that has been acknowledged."""
    return _tagged(call, service.engine.campaigns.get(call.name))


def history(service: Service, call: Call) -> list[Record]:
    """Give a campaign's plan, delivery, price and cost over time, oldest first."""
    return service.engine.campaigns.history(call.name)


def campaigns(service: Service, call: Call) -> list[Status]:
    """List the campaigns, in the order first booked."""
    return service.engine.campaigns.all()


def delete(service: Service, call: Call) -> Deleted:
    """Delete a campaign and its history. From the reply on, it boosts nothing."""
    return service.engine.campaigns.delete(call.name, if_version=expected_version(call))


def boosts(service: Service, call: Call) -> BoostsReply:
    """Give the live campaigns' selectors and prices, for a ranker that is not ours."""
    return service.engine.boosts(call.option("scene"))


def samples(service: Service, call: Call) -> SamplesReply:
    """Log a sample of the requests that another ranker served, for prices to be solved on.

    The list is taken whole or not at all. It is safe to repeat: a request_id is logged once.
    """
    return service.engine.samples(call.body)


def expected_version(call: Call) -> str | None:
    if (unless := call.header("If-None-Match")) is not None:
        if unless.strip() != ANY:
            raise FieldError("If-None-Match", "expected *, to book only what is not yet booked")
        return ABSENT
    if (tag := call.header("If-Match")) is None:
        return None
    # A proxy that compresses marks the tag as weak.
    if not (found := re.fullmatch(r'(?:W/)?"?([^", ]+)"?', tag.strip())):
        raise FieldError("If-Match", "expected one ETag, as GET gave it")
    return found[1]


def _tagged(call: Call, status: Tagged) -> Tagged:
    call.etag = status.version
    return status


ROUTES = (
    Route("GET", "/v1/campaigns", campaigns, Access.ADMIN, list[Status], threads=2),
    Route(
        "PUT",
        _ONE,
        book,
        Access.ADMIN,
        Confirmation,
        Campaign,
        _EXAMPLE,
        _FLAGS,
        threads=2,
        headers=IF_MATCH | _IF_NEW,
        refusals=(412,),
    ),
    Route("GET", _ONE, campaign, Access.ADMIN, Status, threads=4),
    Route(
        "DELETE", _ONE, delete, Access.ADMIN, Deleted, threads=2, headers=IF_MATCH, refusals=(412,)
    ),
    Route("GET", f"{_ONE}/history", history, Access.ADMIN, list[Record], threads=1),
    Route(
        "POST",
        f"{_ONE}/quote",
        quote,
        Access.ADMIN,
        Quote,
        Campaign,
        _EXAMPLE,
        threads=1,
        changes_nothing=True,
    ),
    Route(
        "GET",
        "/v1/boosts",
        boosts,
        Access.API,
        BoostsReply,
        options={
            "scene": "Whose policy gives the formulas that prices multiply; else the first's."
        },
        threads=2,
    ),
    Route(
        "POST",
        "/v1/samples",
        samples,
        Access.API,
        SamplesReply,
        Annotated[list[Sample], Meta(max_length=MAX_SAMPLES)],
        threads=1,
    ),
)
