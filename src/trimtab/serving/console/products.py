"""The funnel of new products, the page of each, and the directives given on them."""

import math
from typing import Any

from trimtab.engine.programme.funnel import for_people
from trimtab.engine.programme.messages import Directed
from trimtab.engine.programme.uploads import BadRows
from trimtab.errors import FieldError
from trimtab.serving.console.visits import Visit, action, page
from trimtab.serving.routes import Response

PATH = "/console/products"
STAGES = {
    "waiting": ("muted", "New, and not yet admitted."),
    "testing": ("accent", "Getting traffic, to learn how good it is."),
    "nurturing": ("accent", "It passed its test, and is boosted by how well it sells."),
    "graduated": ("good", "The usual ranking sustains it."),
    "suspended": ("bad", "Not boosted for now."),
    "retired": ("muted", "Its time in the programme is over."),
    "removed": ("muted", "Kept out of the programme by hand."),
    "outside": ("muted", "Not in the programme."),
}
ACTIONS = {
    "enrol": "Enrol",
    "prioritise": "Prioritise",
    "suspend": "Suspend",
    "remove": "Remove",
    "unenrol": "Withdraw enrolment",
    "deprioritise": "Withdraw priority",
    "unsuspend": "Lift suspension",
    "restore": "Put back",
}
_SORTS = {
    "since": "Latest change",
    "merit": "Merit",
    "impressions": "Impressions",
    "boosted": "Extra impressions",
    "orders": "Orders",
    "sales": "Sales",
    "item_id": "ID",
}
_FILTERS = ("stage", "tier", "search", "sort")
_SHOWN, _MOST_TOLD = 25, 10
_WORDS: dict[str, Any] = {"stages": STAGES, "actions": ACTIONS}


def show_funnel(visit: Visit) -> Response:
    office, number = visit.engine.programme, visit.call.count("page", 1)
    stage, tier, search, sort = filters = [visit.form.text(name) for name in _FILTERS]
    found = office.funnel(stage, tier, search, sort, number, _SHOWN)
    if number > (pages := max(math.ceil(found.total / _SHOWN), 1)):  # a change has emptied it
        found = office.funnel(stage, tier, search, sort, number := pages, _SHOWN)
    return visit.render(
        "products.html",
        programme=office.get(),
        found=found,
        number=number,
        pages=pages,
        filters={name: text for name, text in zip(_FILTERS, filters, strict=True) if text},
        sorts=_SORTS,
        **_WORDS,
    )


def download(visit: Visit) -> Response:
    table = visit.engine.programme.table(*map(visit.form.text, _FILTERS))
    return visit.download("new-products.csv", for_people(table))


def show_item(visit: Visit) -> Response:
    engine = visit.engine
    own = engine.programme.item(visit.form.text("id", required=True))
    changes = engine.store.audit.changes(_MOST_TOLD, kind="item", subject=own.entry.item_id)
    return visit.render("product.html", own=own, changes=changes, **_WORDS)


def direct(visit: Visit) -> Response:
    form = visit.form
    back = form.text("back") or PATH
    if not (items := form.all("item")):
        return visit.done(back, "Nothing was changed: tick some items first.", "warn")
    return _told(visit, back, visit.engine.overrides.direct(form.text("action"), items))


def show_upload(visit: Visit, problems: list[str] | None = None) -> Response:
    return visit.render("products_upload.html", problems=problems or [], **_WORDS)


def upload(visit: Visit) -> Response:
    form, overrides, problems = visit.form, visit.engine.overrides, []
    file, lines, chosen = form.uploads.get("file"), form.lines("ids"), form.text("action")
    with form.checking():
        if bool(file) == bool(lines):
            raise FieldError("file", "choose a file or type IDs" + ", but not both" * bool(file))
        if file:
            try:
                return _told(visit, PATH, overrides.upload(file.content, chosen or None, file.name))
            except BadRows as error:
                problems = error.problems
                raise FieldError(
                    "file", "some rows cannot be used, so nothing was changed"
                ) from None
        if not chosen:
            raise FieldError("action", "choose what to do with these items")
        with form.checking("ids"):
            return _told(visit, PATH, overrides.direct(chosen, lines))
    return show_upload(visit, problems)


def _told(visit: Visit, back: str, done: Directed) -> Response:
    if change := done.change and visit.engine.store.audit.change(done.change):
        if done.unlisted:
            doubt = f"Not in the table of items: {done.unlisted:,}. Check the IDs for mistakes."
            return visit.done(back, f"{change.summary} {doubt}", "warn")
        return visit.done(back, change.summary)
    return visit.done(back, "Nothing was changed: it was so already.", "warn")


PAGES = (
    page(PATH, show_funnel),
    page(f"{PATH}.csv", download),
    page(f"{PATH}/item", show_item),
    page(f"{PATH}/upload", show_upload),
    action(f"{PATH}/upload", upload),
    action(f"{PATH}/direct", direct),
)
