"""The list of campaigns, and the page of each."""

import polars as pl
from msgspec.structs import replace

from trimtab.engine.campaigns import edits, stored
from trimtab.errors import NotFound, Stale
from trimtab.reports.delivery import delivery_charts
from trimtab.serving.console.forms import sentence
from trimtab.serving.console.standings import campaign_path, standings
from trimtab.serving.console.terms import limits_in_words
from trimtab.serving.console.visits import Visit, action, page
from trimtab.serving.routes import Response
from trimtab.traffic.delivery import Delivery

_ALL, _ONE = "/console/campaigns", "/console/campaigns/{name}"
_AMOUNTS = ("promised", "planned", "delivered", "natural", "cost", "easing")
_STEPS = ("goal", "planned", "delivered", "natural", "price", "cost", "easing")
_MOST_TOLD = 10


def show_all(visit: Visit) -> Response:
    found, sought = standings(visit.engine), visit.form.text("q").casefold()
    listed = [own for own in found if sought in own.status.name.casefold()]
    return visit.render("campaigns.html", standings=listed, booked=len(found))


def show(visit: Visit) -> Response:
    engine, name = visit.engine, visit.parameters["name"]
    stored.named(engine.store, name)
    if not (found := [own for own in standings(engine) if own.status.name == name]):
        raise NotFound("name", "the campaign has just been deleted")
    status, history = found[0].status, engine.campaigns.history(name)
    if history and status.state == "live":  # steps are recorded only now and then
        latest = {key: getattr(status, key) for key in ("planned", "delivered", "natural")}
        history.append(replace(history[-1], time=found[0].now, **latest))
    return visit.render(
        "campaign.html",
        own=found[0],
        limits=limits_in_words(status),
        charts=delivery_charts(status, history) if history and found[0].has_figures else [],
        episodes=Delivery.of(status, history).episodes[-_MOST_TOLD:][::-1] if history else [],
        changes=engine.store.audit.changes(_MOST_TOLD, kind=edits.KIND, subject=name),
    )


def confirm_deletion(visit: Visit) -> Response:
    booked = stored.named(visit.engine.store, visit.parameters["name"])
    version, back = edits.version_of(booked.campaign), campaign_path(booked.name)
    return visit.render("deletion.html", booked=booked, version=version, back=back)


def delete(visit: Visit) -> Response:
    name = visit.parameters["name"]
    try:
        visit.engine.campaigns.delete(name, if_version=visit.form.text("version"))
    except Stale as error:
        return visit.done(campaign_path(name), f"Not deleted. {sentence(error.problem)}", "bad")
    return visit.done(_ALL, f"The campaign '{name}' is deleted.")


def download_all(visit: Visit) -> Response:
    texts = ("campaign", "status", "items", "goal", "start", "end", "timezone", "why")
    rows = [
        (
            *(own.status.name, own.badge[0], own.status.items, own.status.goal.words),
            *map(own.status.local, own.status.period),
            *(own.status.timezone, " ".join(own.reasons)),
            *(getattr(own.status, amount) for amount in _AMOUNTS),
        )
        for own in standings(visit.engine)
    ]
    return visit.download("campaigns.csv", _table(rows, texts, _AMOUNTS))


def download(visit: Visit) -> Response:
    name = visit.parameters["name"]
    campaign = stored.named(visit.engine.store, name).campaign
    rows = [
        (name, campaign.local(step.time), step.why, *(getattr(step, key) for key in _STEPS))
        for step in visit.engine.campaigns.history(name)
    ]
    return visit.download(f"{name}.csv", _table(rows, ("campaign", "time", "why"), _STEPS))


def _table(
    rows: list[tuple[object, ...]], texts: tuple[str, ...], numbers: tuple[str, ...]
) -> pl.DataFrame:
    schema = [*((name, pl.String) for name in texts), *((name, pl.Float64) for name in numbers)]
    return pl.DataFrame(rows, schema, orient="row")


PAGES = (
    page(_ALL, show_all),
    page(f"{_ALL}.csv", download_all),
    page(_ONE, show),
    page(f"{_ONE}/history.csv", download),
    page(f"{_ONE}/delete", confirm_deletion),
    action(f"{_ONE}/delete", delete),
)
