"""The routes by which operators look into the site, and into the audit trail."""

from trimtab.engine.inspection.messages import Efficiency, Explanation, LoggedRequest, Preview
from trimtab.serving.messages import ExplainRequest, PreviewRequest, UndoRequest
from trimtab.serving.routes import Access, Call, Route
from trimtab.serving.service import Service
from trimtab.state.audit import Change

MOST_LISTED = 1_000
_LIMIT = {"limit": f"How many: 100 by default, and {MOST_LISTED:,} at most."}


def audit(service: Service, call: Call) -> list[Change]:
    """List who changed what, newest first."""
    limit, before = call.count("limit", 100, MOST_LISTED), call.count("before", 2**53)
    trail = service.engine.store.audit
    return trail.changes(limit, before, call.option("kind"), call.option("subject"))


def undo(service: Service, call: Call) -> Change:
    """Take back a change of the audit trail, and give the entry that records that.

    It is refused if it would overwrite a later change.
    """
    return service.engine.undo(call.body.number)


def efficiency(service: Service, call: Call) -> Efficiency:
    """Give the site's and each category's recent results, and the value that boosts left them.

    The figures may be a minute old.
    """
    return service.inspector.efficiency()


def preview(service: Service, call: Call) -> Preview:
    """Count the items that a campaign's condition selects, and give some of them."""
    return service.inspector.catalogue.preview(call.body.items)


def requests(service: Service, call: Call) -> list[LoggedRequest]:
    """List the latest logged requests, newest first."""
    return service.inspector.requests(call.count("limit", 100, MOST_LISTED), call.option("user_id"))


def explain(service: Service, call: Call) -> Explanation:
    """Say why each item of a logged page is where it is: its terms, its boosts and the rules."""
    return service.inspector.explain(call.body.request_id, call.body.item_id)


ROUTES = (
    Route(
        "GET",
        "/v1/audit",
        audit,
        Access.ADMIN,
        list[Change],
        threads=1,
        options={
            **_LIMIT,
            "before": "Only changes with a lower number.",
            "kind": "Such as campaign, release, item or pause.",
            "subject": "The campaign's name, the item's ID, or the like.",
        },
    ),
    Route(
        "POST", "/v1/undo", undo, Access.ADMIN, Change, UndoRequest, threads=1, refusals=(404, 409)
    ),
    Route("GET", "/v1/efficiency", efficiency, Access.ADMIN, Efficiency, threads=1),
    Route(
        "POST",
        "/v1/preview",
        preview,
        Access.ADMIN,
        Preview,
        PreviewRequest,
        {"items": 'item_id in ["a", "b"]'},
        threads=1,
        changes_nothing=True,
    ),
    Route(
        "GET",
        "/v1/requests",
        requests,
        Access.ADMIN,
        list[LoggedRequest],
        threads=1,
        options={**_LIMIT, "user_id": "Only this user's."},
    ),
    Route(
        "POST",
        "/v1/explain",
        explain,
        Access.ADMIN,
        Explanation,
        ExplainRequest,
        threads=1,
        refusals=(404,),
        changes_nothing=True,
    ),
)
