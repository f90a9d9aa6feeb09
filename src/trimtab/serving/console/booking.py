"""The form that books or edits a campaign. It books only what it has just quoted."""

import time
from functools import cache
from hashlib import sha256
from typing import Any
from zoneinfo import available_timezones

from trimtab.engine.campaigns import edits, stored
from trimtab.errors import FieldError, InputError, Stale
from trimtab.reports.quote import Wording, amounts, warning
from trimtab.serving.console import conditions, terms
from trimtab.serving.console.forms import Form, sentence
from trimtab.serving.console.standings import campaign_path
from trimtab.serving.console.visits import Visit, action, page
from trimtab.serving.routes import BODY, Refusal, Response
from trimtab.traffic.campaign import Campaign

_NEW, _EDIT = "/console/book", "/console/campaigns/{name}/edit"
_OWN_FIELDS = ("form_key", "step", "quoted", "version")


def show(visit: Visit) -> Response:
    store = visit.engine.store
    if name := visit.parameters.get("name"):
        campaign = stored.named(store, name).campaign
        fields = terms.fields_of(campaign) | {"version": edits.version_of(campaign)}
    else:
        zones = [each.campaign.timezone for each in stored.booked(store).values()]
        fields = terms.blank_fields(_now(visit), zones[-1] if zones else "UTC")
    visit.form = Form.of(fields)
    return _render(visit)


def submit(visit: Visit) -> Response:
    form, name = visit.form, visit.parameters.get("name")
    if form.text("step") == "preview":
        return _render(visit, preview=_preview(visit))
    with form.checking():
        name = name or form.text("name", required=True)
    booked = stored.booked(visit.engine.store).get(visit.parameters.get("name", ""))
    campaign = terms.read_campaign(form, booked.campaign if booked else None, _now(visit))
    if not (name and campaign):
        return _render(visit)
    version = form.text("version") if visit.parameters else edits.ABSENT
    try:
        edits.require_version(visit.engine.store, name, version)
        if form.text("step") == "book" and form.text("quoted") == _digest(form):
            return _book(visit, name, campaign, version)
        return _quote(visit, name, campaign)
    except Stale as error:
        return _conflict(visit, name, error)
    except InputError as error:
        terms.mark(form, error)
        return _render(visit)


def _quote(visit: Visit, name: str, campaign: Campaign) -> Response:
    words, note = None, None
    try:
        words = Wording(visit.engine.campaigns.quote(name, campaign), campaign)
    except FieldError as error:
        if error.field != BODY and not visit.form.text("force"):
            raise
        note = sentence(error.problem)
    offer = {"campaign": campaign, "words": words, "note": note, "digest": _digest(visit.form)}
    preview = None
    with Form().checking():  # if the campaign is sound, a preview that fails is no mistake
        preview = visit.service.inspector.catalogue.preview(campaign.items)
    return _render(visit, offer=offer, preview=preview)


def _book(visit: Visit, name: str, campaign: Campaign, version: str) -> Response:
    if not (visit.session and visit.session.can_change):
        raise Refusal(403, None, "you are logged in with the read-only token")
    force = bool(visit.form.text("force"))
    visit.engine.campaigns.book(name, campaign, force=force, if_version=version)
    done = "is saved" if version else "is booked"
    return visit.done(campaign_path(name), f"The campaign '{name}' {done}.")


def _conflict(visit: Visit, name: str, error: Stale) -> Response:
    """The form comes back knowing the present version, so going on is a choice."""
    if not visit.parameters:
        visit.form.errors["name"] = "A campaign already has this name. Choose another."
        return _render(visit)
    booked = stored.booked(visit.engine.store).get(name)
    visit.form.values["version"] = [edits.version_of(booked.campaign if booked else None)]
    return _render(visit, status=409, conflict=sentence(error.problem))


def _preview(visit: Visit) -> object:
    try:
        with visit.form.checking():
            items = conditions.read_items(visit.form)
        return None if visit.form.errors else visit.service.inspector.catalogue.preview(items)
    except InputError as error:
        terms.mark(visit.form, error)
        return None


def _render(visit: Visit, **found: Any) -> Response:
    attributes = visit.service.inspector.catalogue.attributes
    chosen = (visit.form.text(f"attribute{row}") for row in conditions.ROWS)
    return visit.render(
        "booking.html",
        **{"offer": None, "preview": None, "conflict": None} | found,
        edited=visit.parameters.get("name"),
        attributes=attributes | {name: [] for name in chosen if name and name not in attributes},
        zones=dict.fromkeys([visit.form.text("timezone") or "UTC", *_zones()]),
        conditions=conditions,
        terms=terms,
        amounts=amounts,
        warning=warning,
    )


def _digest(form: Form) -> str:
    typed = sorted(pair for pair in form.values.items() if pair[0] not in _OWN_FIELDS)
    return sha256(repr(typed).encode()).hexdigest()[:16]


def _now(visit: Visit) -> float:
    return visit.engine.now() or time.time()


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(z for z in available_timezones() if "/" in z and z[:4] != "Etc/")]


PAGES = (
    page(_NEW, show),
    action(_NEW, submit, changes_nothing=True),  # anyone may get a quote, and `_book` checks
    page(_EDIT, show),
    action(_EDIT, submit, changes_nothing=True),
)
