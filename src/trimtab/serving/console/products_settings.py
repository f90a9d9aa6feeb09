"""The form that starts, changes and stops the programme. It keeps the settings that it lacks."""

from typing import Any

import msgspec

from trimtab.data.config import convert
from trimtab.engine.programme.posted import settings_of
from trimtab.engine.programme.terms import KIND, version_of
from trimtab.errors import FieldError, Stale
from trimtab.serving.console.forms import Form, sentence
from trimtab.serving.console.products import PATH
from trimtab.serving.console.visits import Visit, action, page
from trimtab.serving.routes import Response
from trimtab.traffic.programme.settings import Budget, Settings

_FORM = f"{PATH}/settings"
_BUDGETS = ("impressions", "sales")
_USUAL = Settings(Budget(0))
_MOST_TOLD = 10


def show(visit: Visit) -> Response:
    settings = settings_of(visit.engine.store)
    own = settings or _USUAL
    numbers = {name: settings and getattr(settings.budget, name) for name in _BUDGETS}
    numbers |= {"days": own.days, "potential": round(100 * own.admission.potential, 10)}
    typed = {name: f"{value:,.15g}" for name, value in numbers.items() if value is not None}
    visit.form = Form.of(typed | {"items": own.items, "version": version_of(settings)})
    return _rendered(visit)


def save(visit: Visit) -> Response:
    form, engine = visit.form, visit.engine
    before = settings_of(engine.store)
    given: dict[str, Any] = msgspec.to_builtins(before or _USUAL, enc_hook=float)
    for name in _BUDGETS:
        with form.checking(name):
            given["budget"][name] = form.number(name, 0) if form.text(name) else None
    with form.checking("days"):
        given["days"] = form.number("days", 1, 366)
    with form.checking("potential"):
        given["admission"]["potential"] = form.number("potential", 0, 100) / 100
    with form.checking():
        given["items"] = form.text("items", required=True)
        if not any(map(form.text, _BUDGETS)):
            raise FieldError(_BUDGETS[0], "give a budget of impressions, of sales, or both")
    if not form.errors:
        with form.checking("items"):
            settings = convert(given, Settings)
    if not form.errors:
        with form.checking():
            engine.programme.start(settings, if_version=form.text("version"))
            return visit.done(PATH, f"The programme is {'changed' if before else 'started'}.")
    if "version" in form.errors:
        form.errors["version"] += " Save again to replace it with yours."
        form.values["version"] = [version_of(settings_of(engine.store))]
    return _rendered(visit)


def stop(visit: Visit) -> Response:
    try:
        visit.engine.programme.stop(if_version=visit.form.text("version"))
    except Stale as error:
        return visit.done(_FORM, f"Not stopped. {sentence(error.problem)}", "bad")
    return visit.done(PATH, "The programme is stopped.")


def _rendered(visit: Visit) -> Response:
    changes = visit.engine.store.audit.changes(_MOST_TOLD, kind=KIND)
    return visit.render("products_settings.html", changes=changes)


PAGES = (page(_FORM, show), action(_FORM, save), action(f"{PATH}/stop", stop))
