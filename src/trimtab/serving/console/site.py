"""Every page of the console."""

from trimtab.errors import NotFound
from trimtab.serving.console import (
    booking,
    campaigns,
    login,
    overview,
    policies,
    products,
    products_settings,
    trail,
    why,
)
from trimtab.serving.console.rendering import asset, redirect
from trimtab.serving.console.visits import HOME, Visit, page
from trimtab.serving.routes import Response


def _static(visit: Visit) -> Response:
    return asset(visit.parameters["file"]) or _missing(visit)


def _missing(visit: Visit) -> Response:
    raise NotFound("path", "there is no such page")


PAGES = (
    *login.PAGES,
    *overview.PAGES,
    *campaigns.PAGES,
    *booking.PAGES,
    *products.PAGES,
    *products_settings.PAGES,
    *policies.PAGES,
    *why.PAGES,
    *trail.PAGES,
    page("/console/static/{file}", _static, public=True),
    page("/console/", lambda _: redirect(HOME), public=True),
    page("/console/*", _missing),  # last, since the first path that matches is taken
)
