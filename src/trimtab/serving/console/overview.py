"""The first page: what needs attention, the campaigns, and the site's efficiency."""

from dataclasses import dataclass

import msgspec
import polars as pl

from trimtab.engine.inspection.messages import Efficiency
from trimtab.engine.programme.standings import ProgrammeStatus
from trimtab.errors import InputError
from trimtab.figures import percent
from trimtab.serving.console.forms import sentence
from trimtab.serving.console.standings import Standing, standings
from trimtab.serving.console.visits import HOME, Visit, action, page
from trimtab.serving.routes import Response

_LEAST_KEPT, _FEWEST_PAGES = 0.85, 30
"""The stop-loss's own default for a category's pages."""
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Alert:
    title: str
    text: str
    badge: tuple[str, str]
    path: str | None = None


def show(visit: Visit) -> Response:
    campaigns, faults = standings(visit.engine), dict(visit.service.health().problems)
    try:
        efficiency = visit.service.inspector.efficiency()
    except InputError as error:  # such as a missing items table, which must not hide the rest
        efficiency, faults["efficiency figures"] = None, str(error)
    if any(own.verdict == "problem" for own in campaigns):
        faults.pop("campaigns", None)  # each tells its own
    alerts = [
        Alert(f"The server: {part}", f"{sentence(text)} Tell whoever runs it.", ("Fault", "bad"))
        for part, text in faults.items()
    ]
    alerts += [_about(own) for own in campaigns if own.needs_attention]
    programme = visit.engine.programme.get()
    alerts += _about_programme(programme, has_fault="programme" in faults)
    return visit.render(
        "overview.html",
        programme=programme,
        alerts=alerts + (_spoilt(efficiency) if efficiency else []),
        standings=[own for own in campaigns if own.status.state != "finished"],
        booked=len(campaigns),
        efficiency=efficiency,
        least_kept=_LEAST_KEPT,
        fewest_pages=_FEWEST_PAGES,
        most_categories=_MOST_CATEGORIES,
    )


def download(visit: Visit) -> Response:
    found = visit.service.inspector.efficiency()
    rows = msgspec.to_builtins([found.site, *found.categories])
    return visit.download("efficiency.csv", pl.DataFrame(rows, infer_schema_length=None))


def pause(visit: Visit) -> Response:
    visit.engine.overrides.pause()
    return visit.done(visit.form.text("back"), "All boosts have stopped.")


def resume(visit: Visit) -> Response:
    visit.engine.overrides.resume()
    return visit.done(visit.form.text("back"), "Campaigns and new products are running again.")


def _about(own: Standing) -> Alert:
    badge = own.stop_loss if own.verdict == "on_plan" else own.badge
    return Alert(own.status.name, " ".join(own.reasons), badge, own.path)


def _about_programme(programme: ProgrammeStatus, has_fault: bool) -> list[Alert]:
    title, path, budget = "New products", "/console/products", programme.budget
    if programme.problem and not has_fault:
        return [Alert(title, programme.problem, ("Has a problem", "bad"), path)]
    if programme.settings and budget:
        amounts = (budget.impressions, budget.impressions_limit), (budget.sales, budget.sales_limit)
        if any(limit is not None and spent >= limit for spent, limit in amounts):
            text = "This month's budget is used up, so no new item is boosted until the next."
            return [Alert(title, text, ("Budget spent", "warn"), path)]
    return []


def _spoilt(efficiency: Efficiency) -> list[Alert]:
    return [
        Alert(
            f"Pages for {own.category}",
            f"Boosts are predicted to cost them {percent(1 - own.value_kept, 0)} of their value.",
            ("Costly", "warn"),
            "#efficiency",
        )
        for own in efficiency.categories
        if own.pages >= _FEWEST_PAGES and own.value_kept is not None
        if own.value_kept < _LEAST_KEPT
    ]


PAGES = (
    page(HOME, show),
    page("/console/efficiency.csv", download),
    action("/console/pause", pause),
    action("/console/resume", resume),
)
