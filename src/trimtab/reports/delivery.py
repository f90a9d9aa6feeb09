"""The delivery report: plan, delivery, price and cost over time, from the pacer's history."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from markupsafe import Markup

from trimtab.reports.charts import Axis, Dots, Line, Rule, Tone, plot
from trimtab.reports.delivery_summary import cost_words, status_words
from trimtab.reports.html import render
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.delivery import Delivery, by_campaign
from trimtab.traffic.history import Record

if TYPE_CHECKING:  # the console draws these too, and needs no simulator
    from trimtab.simulation.rehearsal import Replay

_MOST_POINTS = 400
_MOST_CHARTED = 50
_UNITS = ("Days", 86_400), ("Hours", 3_600), ("Minutes", 60)
_TONES: dict[str, Tone] = {"met": "good", "on_plan": "good", "short": "bad", "over": "bad"}


@dataclass(frozen=True)
class _Section:
    name: str
    campaign: Campaign
    delivery: Delivery
    charts: list[Markup]

    @property
    def tone(self) -> Tone:
        return _TONES.get(self.delivery.status, "warn")


def delivery_report(
    campaigns: Mapping[str, Campaign],
    history: Iterable[Record],
    evidence: Literal["observed", "simulated"] = "observed",
    subtitle: str = "",
    remark: str = "",
    notes: Sequence[str] = (),
) -> str:
    """A page that needs no network. Campaigns that are in trouble come first."""
    records = by_campaign(history)
    found = {n: Delivery.of(c, records[n]) for n, c in campaigns.items() if n in records}
    sections: list[_Section] = []
    for name in sorted(found, key=lambda name: _TONES.get(found[name].status) == "good"):
        is_charted = len(sections) < _MOST_CHARTED
        charts = delivery_charts(campaigns[name], records[name]) if is_charted else []
        sections.append(_Section(name, campaigns[name], found[name], charts))
    if waiting := [name for name in campaigns if name not in records]:
        notes = [f"Not started yet: {', '.join(waiting)}.", *notes]
    return render(
        "delivery.html",
        sections=sections,
        kind=evidence,
        source=subtitle,
        remark=remark,
        remarks=notes,
        status=status_words,
    )


def replay_report(replay: "Replay") -> str:
    words = f"run on {replay.source}", cost_words(replay), replay.notes
    return delivery_report(replay.campaigns, replay.history, "simulated", *words)


def delivery_charts(campaign: Campaign, records: list[Record]) -> list[Markup]:
    start, end = campaign.period
    during = [record for record in records if record.time < end]
    records = [*during[:: len(during) // _MOST_POINTS + 1], records[-1]]
    elapsed = min(records[-1].time, end) - start
    unit, seconds = next((unit for unit in _UNITS if elapsed > 3 * unit[1]), _UNITS[-1])
    x, metric = Axis(f"{unit} since {campaign.local(start)}"), campaign.goal.metric

    def line(
        of: Callable[[Record], float], kept: Iterable[Record] = records
    ) -> list[tuple[float, float]]:
        return [((min(max(r.time, start), end) - start) / seconds, of(r)) for r in kept]

    live = [record for record in records if record.time < end]
    zero = Rule("", y=0, tone="muted")
    delivery = [
        Line("Plan", line(lambda r: r.planned), "muted", dashed=True),
        Line("Natural part", line(lambda r: r.natural), "good"),
        Line("Delivered", line(lambda r: r.delivered)),
    ]
    lead = Line("", line(lambda r: (r.delivered - r.planned) / (records[-1].goal or 1)))
    prices: list[Line | Dots] = [Line("In force", line(lambda r: r.price * r.easing, live))]
    if eased := [record for record in live if record.easing < 1]:
        prices.append(Dots("Eased off", line(lambda r: r.price * r.easing, eased), "warn"))
    lever = "Price" if campaign.controller.startswith("price") else "Strength of the boost"
    cost = Line("", line(lambda r: r.cost / abs(records[-1].value or 1)))
    panels: list[tuple[Sequence[Line | Dots | Rule], Axis, str]] = [
        (delivery, Axis("Sales" if metric == "gmv" else metric.capitalize()), "Delivery and plan"),
        ([zero, lead], Axis("Ahead of the plan, as a share of the goal", "change"), "The lead"),
        ([zero, *prices], Axis(lever), "The price over time"),
        ([zero, cost], Axis("Cost so far, in the period's predicted value", "percent"), "Cost"),
    ]
    return [plot(layers, x=x, y=y, description=words) for layers, y, words in panels]
