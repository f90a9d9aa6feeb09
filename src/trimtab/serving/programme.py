"""The routes of the new-products programme."""

from trimtab.data.spreadsheet import spreadsheet_csv
from trimtab.engine.programme.funnel import LISTED, SORTS, for_people
from trimtab.engine.programme.office import MOST_LISTED
from trimtab.engine.programme.posted import settings_of
from trimtab.engine.programme.standings import FunnelPage, ItemStatus, ProgrammeStatus
from trimtab.errors import FieldError
from trimtab.serving import programme_directives
from trimtab.serving.campaigns import IF_MATCH, expected_version
from trimtab.serving.routes import Access, Call, Route
from trimtab.serving.service import Service
from trimtab.traffic.programme.places import Reserved
from trimtab.traffic.programme.settings import Settings

_PATH = "/v1/programme"
_FILTERS = {
    "stage": f"One of {', '.join(LISTED)}.",
    "tier": "A or B.",
    "search": "Part of an item's ID, name or category.",
    "sort": f"One of {', '.join(SORTS)}. The latest or largest come first.",
}
_PAGING = {"page": "From 1.", "limit": f"Items on a page: 100, or up to {MOST_LISTED:,}."}


def programme(service: Service, call: Call) -> ProgrammeStatus:
    """Give the programme's settings, its budget, and how many items are at each stage."""
    return _tagged(call, service.engine.programme.get())


def start_programme(service: Service, call: Call) -> ProgrammeStatus:
    """Start the programme, or change it.

    It is safe to repeat. It keeps what it has learnt and spent, also from before a stop.
    """
    settings: Settings = call.body
    before = settings_of(service.engine.store)
    if settings.boosts.dqn not in (None, before and before.boosts.dqn):
        problem = "a folder on the server is named only by `trimtab programme start`"
        raise FieldError("boosts.dqn", problem)
    return _tagged(
        call, service.engine.programme.start(settings, if_version=expected_version(call))
    )


def stop_programme(service: Service, call: Call) -> ProgrammeStatus:
    """Stop the programme. From the reply on it boosts nothing. Its funnel stays."""
    return service.engine.programme.stop(if_version=expected_version(call))


def funnel(service: Service, call: Call) -> FunnelPage:
    """List the programme's items, a page at a time."""
    paging = {"page": call.count("page", 1), "limit": call.count("limit", 100, MOST_LISTED)}
    stage, tier, search, sort = map(call.option, _FILTERS)
    return service.engine.programme.funnel(stage, tier, search, sort, **paging)


def funnel_csv(service: Service, call: Call) -> bytes:
    """Give the programme's items as CSV, in which text that looks like a formula stays text."""
    return spreadsheet_csv(for_people(service.engine.programme.table(*map(call.option, _FILTERS))))


def programme_item(service: Service, call: Call) -> ItemStatus:
    """Give one item's standing, history, audience, queries, stock and category's best groups."""
    return service.engine.programme.item(call.option("item_id") or "")


def programme_places(service: Service, call: Call) -> Reserved:
    """List the items that the programme wants among the candidates, for a recall that is not ours.

    Add each to its share of the requests that are about its category, with `programme_place` = 1.
    """
    return service.engine.programme.places()


def _tagged(call: Call, status: ProgrammeStatus) -> ProgrammeStatus:
    call.etag = status.version
    return status


ROUTES = (
    Route("GET", _PATH, programme, Access.ADMIN, ProgrammeStatus, threads=2),
    Route(
        "PUT",
        _PATH,
        start_programme,
        Access.ADMIN,
        ProgrammeStatus,
        Settings,
        {"items": "is_new == 1", "budget": {"impressions": 1_000_000, "sales": 20_000}},
        threads=1,
        headers=IF_MATCH,
        refusals=(412,),
    ),
    Route(
        "DELETE",
        _PATH,
        stop_programme,
        Access.ADMIN,
        ProgrammeStatus,
        threads=1,
        headers=IF_MATCH,
        refusals=(412, 422),
    ),
    Route(
        "GET",
        f"{_PATH}/items",
        funnel,
        Access.ADMIN,
        FunnelPage,
        threads=2,
        options=_FILTERS | _PAGING,
    ),
    Route(
        "GET",
        f"{_PATH}/items.csv",
        funnel_csv,
        Access.ADMIN,
        str,
        threads=1,
        media_type="text/csv; charset=utf-8",
        options=_FILTERS,
    ),
    Route(
        "GET",
        f"{_PATH}/item",
        programme_item,
        Access.ADMIN,
        ItemStatus,
        threads=2,
        options={"item_id": "Required. It is not in the path, since an ID may hold a slash."},
        refusals=(404,),
    ),
    Route("GET", f"{_PATH}/places", programme_places, Access.API, Reserved, threads=2),
    *programme_directives.ROUTES,
)
