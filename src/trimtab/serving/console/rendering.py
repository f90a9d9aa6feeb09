"""Templates, and the headers that keep a page to itself."""

from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader

from trimtab.reports.html import report_environment
from trimtab.serving.console.forms import sentence
from trimtab.serving.console.terms import plainly
from trimtab.serving.routes import Headers, Response

HTML = "text/html; charset=utf-8"
NAVIGATION = {
    "/console": "Overview",
    "/console/campaigns": "Campaigns",
    "/console/products": "New products",
    "/console/policies": "Policies",
    "/console/why": "Why is it here?",
    "/console/audit": "Audit trail",
}
SAFETY: Headers = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
]
PRIVATE: Headers = [*SAFETY, ("cache-control", "no-store")]

_STATIC = "trimtab.serving.console", "static"
_ASSETS = {
    "report.css": ("text/css; charset=utf-8", "trimtab.reports", "templates", "style.css"),
    "console.css": ("text/css; charset=utf-8", *_STATIC, "console.css"),
    "console.js": ("text/javascript; charset=utf-8", *_STATIC, "console.js"),
    "icon.svg": ("image/svg+xml", *_STATIC, "icon.svg"),
}


def html(template: str, status: int, values: dict[str, object]) -> Response:
    """Beside the reports' filters there are `when`, for epoch seconds, `sentence` and `plainly`."""
    page = _environment().get_template(template).render(values)
    return Response(status, [("content-type", HTML), *PRIVATE], page.encode())


def redirect(path: str, *headers: tuple[str, str]) -> Response:
    return Response(303, [("location", path), *PRIVATE, *headers])


def asset(name: str) -> Response | None:
    if name not in _ASSETS:
        return None
    headers = [("content-type", _ASSETS[name][0]), ("cache-control", "max-age=86400"), *SAFETY]
    return Response(200, headers, _content(name))


def when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"


@cache
def _content(name: str) -> bytes:
    _, package, folder, file = _ASSETS[name]
    return (files(package) / folder / file).read_bytes()


@cache
def _asset_url(name: str) -> str:
    return f"/console/static/{name}?v={sha256(_content(name)).hexdigest()[:8]}"


@cache
def _environment() -> Environment:
    loaders = [PackageLoader(package) for package in ("trimtab.serving.console", "trimtab.reports")]
    environment = report_environment().overlay(loader=ChoiceLoader(loaders))
    environment.filters = {
        **environment.filters,
        "when": when,
        "sentence": sentence,
        "plainly": plainly,
    }
    environment.globals = {**environment.globals, "asset": _asset_url, "navigation": NAVIGATION}
    return environment
