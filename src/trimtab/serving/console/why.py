"""'Why is this item here?' for a logged request."""

from contextlib import suppress

from trimtab.engine.inspection.messages import Placement
from trimtab.errors import InputError
from trimtab.serving.console.visits import Visit, page
from trimtab.serving.routes import Response

_LISTED = 20


def show(visit: Visit) -> Response:
    form, inspector, explanation = visit.form, visit.service.inspector, None
    if request_id := form.text("request_id"):
        with form.checking():
            explanation = inspector.explain(request_id, form.text("item_id") or None)
    requests = [] if explanation else inspector.requests(_LISTED, form.text("user_id") or None)
    titles: dict[str, str] = {}
    with suppress(InputError):  # a missing items table must not hide the explanation
        titles = inspector.catalogue.titles if explanation else {}
    return visit.render(
        "why.html", explanation=explanation, requests=requests, reasons=reasons, titles=titles
    )


def reasons(item: Placement) -> list[str]:
    if item.rank is None:
        if item.filtered_by:
            return [f"It fails the filter '{name}'." for name in item.filtered_by]
        return ["It takes no slot: an earlier page showed it, or it goes beneath another item."]
    found = [
        f"Its score is the {_nth(item.rank)} highest."
        if item.rank > 1
        else "Its score is the highest."
    ]
    pushers = " and ".join(
        f"the campaign '{push.name}'" if push.source == "campaign" else "the new-products programme"
        for push in item.boosts
    )
    otherwise = _place(item.unboosted_position)
    if item.unboosted_position != item.position:
        cause = f"It is boosted by {pushers}" if pushers else "Boosts of other items moved it"
        found.append(f"{cause}: with no boosts it would be {otherwise}.")
    elif pushers:
        found.append(f"It is boosted by {pushers}, which did not change its place.")
    found += [f"Without the rule '{n}' it would be {_place(at)}." for n, at in item.rules.items()]
    return found


def _place(position: int | None) -> str:
    return "off the page" if position is None else _nth(position)


def _nth(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number:,}{endings.get(number % 10, 'th')}"


PAGES = (page("/console/why", show),)
