"""The routes by which operators overrule campaigns and the programme."""

from typing import Annotated

from msgspec import Meta

from trimtab.engine.programme.messages import MAX_DIRECTIVES, Directed, Directive, DirectivesReply
from trimtab.serving.routes import Access, Call, Route
from trimtab.serving.service import Service


def directives(service: Service, call: Call) -> DirectivesReply:
    """List the items that have directives, and say whether all boosts are paused."""
    return service.engine.overrides.all()


def direct(service: Service, call: Call) -> Directed:
    """Enrol, remove, suspend or prioritise items, or reverse that.

    The list is taken whole or not at all, in its order, and is safe to repeat. From the reply on,
    no campaign and no programme boosts a suspended item.
    """
    return service.engine.overrides.apply(call.body)


def upload(service: Service, call: Call) -> Directed:
    """Give directives from a CSV file with the columns item_id and action.

    If any row is bad, the reply names it and nothing changes.
    """
    return service.engine.overrides.upload(call.body, call.option("action"))


def pause(service: Service, call: Call) -> Directed:
    """Pause every campaign and the programme. From the reply on, pages are the policy's own."""
    return service.engine.overrides.pause()


def resume(service: Service, call: Call) -> Directed:
    """End a pause."""
    return service.engine.overrides.resume()


ROUTES = (
    Route("GET", "/v1/directives", directives, Access.ADMIN, DirectivesReply, threads=1),
    Route(
        "POST",
        "/v1/directives",
        direct,
        Access.ADMIN,
        Directed,
        Annotated[list[Directive], Meta(max_length=MAX_DIRECTIVES)],
        [{"item_id": "a", "action": "suspend"}],
        threads=2,
    ),
    Route(
        "POST",
        "/v1/directives/upload",
        upload,
        Access.ADMIN,
        Directed,
        threads=1,
        options={"action": "For the rows that name none."},
        file_type="text/csv",
    ),
    Route("PUT", "/v1/pause", pause, Access.ADMIN, Directed, threads=1),
    Route("DELETE", "/v1/pause", resume, Access.ADMIN, Directed, threads=1),
)
