"""The tuning report: one HTML file that fetches nothing. See `templates/tuning/`."""

import math
from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from trimtab.figures import change
from trimtab.reports import tuning_findings as findings
from trimtab.reports.charts import Axis, Dots, Line, Range, Rule, Tone, interval_bars, plot
from trimtab.reports.html import render
from trimtab.tuning.result import (
    CalibrationResult,
    Frontier,
    GuardrailResult,
    MetricResult,
    SamplePage,
    SegmentChange,
    SegmentResult,
    TuneResult,
)

_SAMPLE_METRICS = 2
_TONES: Mapping[str, Tone] = {
    "met": "good",
    "not_confirmed": "warn",
    "not_enough_data": "warn",
    "infeasible": "bad",
    "confirmed": "good",
    "holds": "accent",
    "near miss": "warn",
    "missed": "bad",
}


def tuning_report(result: TuneResult, template: str = "tuning/report.html", **more: object) -> str:
    """Another `template` may include this report's sections, and read `more`."""
    segments: dict[str, list[SegmentResult]] = {}
    for segment in result.segments:
        segments.setdefault(segment.by, []).append(segment)
    return render(
        template,
        result=result,
        findings=findings,
        tones=_TONES,
        segments={by: rows for by, rows in segments.items() if len(rows) > 1},
        segment_evidence=_segment_evidence,
        segment_tone=_segment_tone,
        shared_labels=_shared_labels,
        sample_metrics=_sample_metrics,
        metric_tone=_metric_tone,
        metric_bars=_metric_bars,
        with_bars=_with_bars,
        frontier_plot=_frontier_plot,
        calibration_plot=_calibration_plot,
        **more,
    )


def _segment_evidence(
    segments: Sequence[SegmentResult], order: Iterable[str]
) -> dict[str, set[str]]:
    """Each metric's kinds of evidence: a single kind is stated once, above its column."""
    kinds = {n: {s.metrics[n].evidence for s in segments if n in s.metrics} for n in order}
    return {name: set(found) for name, found in kinds.items() if found}


def _segment_tone(found: SegmentChange, metric: str, guardrails: Sequence[GuardrailResult]) -> str:
    """More is better, except of a metric that has only ceilings."""
    low, high = found.interval
    if not (low > 0 or high < 0):
        return "plain"
    capped = {g.direction for g in guardrails if g.metric == metric} == {"<="}
    return "good" if (low > 0) != capped else "bad"


def _sample_metrics(sample: SamplePage, result: TuneResult) -> list[str]:
    """The few that fit beside an item and explain its move: the goal, and guardrails that bind."""
    binding = [guardrail.metric for guardrail in result.guardrails if guardrail.price]
    names = dict.fromkeys(name for slot in sample.before + sample.after for name in slot.expected)
    return sorted(names, key=[result.goal, *binding, *names].index)[:_SAMPLE_METRICS]


def _shared_labels(sample: SamplePage) -> dict[str, str]:
    """Segments of the whole request, such as its country, which need not be said of every item."""
    labels = [slot.labels.items() for slot in sample.before + sample.after]
    return dict(pair for pairs in labels[:1] for pair in pairs if all(pair in p for p in labels))


def _metric_tone(metric: MetricResult) -> Tone:
    if metric.role == "goal":
        return "good" if metric.change_interval[0] > 0 else "warn"
    return "bad" if findings.falls_unguarded(metric) else "accent"


def _metric_bars(metrics: Mapping[str, MetricResult]) -> list[Markup]:
    return interval_bars(
        [Range(name, m.change, m.change_interval, _metric_tone(m)) for name, m in metrics.items()]
    )


def _with_bars(guardrails: Sequence[GuardrailResult]) -> list[tuple[GuardrailResult, Markup]]:
    ranges = [
        Range(g.rule, g.change, g.change_interval, _TONES[findings.standing(g)], g.limit_change)
        for g in guardrails
    ]
    return list(zip(guardrails, interval_bars(ranges), strict=True))


def _frontier_plot(frontier: Frontier, goal: str, guarded: str) -> Markup:
    cost, gain = map(change, frontier.chosen)
    return plot(
        [
            Rule("Limit", x=frontier.limit_change),
            Line("Best reachable", frontier.points),
            Dots("Today", [(0, 0)], "muted", hollow=True),
            Dots("Chosen", [frontier.chosen], "good", large=True),
        ],
        x=Axis(f"Change in {guarded}", "change"),
        y=Axis(f"Change in {goal}", "change"),
        description=f"The best predicted {goal} at each level of {frontier.metric}. "
        f"The chosen policy changes {goal} by {gain} and {frontier.metric} by {cost}.",
    )


def _calibration_plot(calibration: CalibrationResult) -> Markup:
    bins = calibration.bins
    raw = [(point.predicted, point.observed) for point in bins]
    calibrated = [(point.calibrated, point.observed) for point in bins]
    whiskers = [(point.calibrated, *point.observed_interval) for point in bins]
    rates = [rate for pair in raw + calibrated for rate in pair if math.isfinite(rate)]
    ends = [min(0, *rates), max(rates)] if rates else []
    return plot(
        [
            Line("Perfect", [(end, end) for end in ends], "muted", dashed=True),
            Dots("As logged", raw, "muted", hollow=True),
            Dots("Calibrated", calibrated, whiskers=whiskers),
        ],
        x=Axis("Predicted rate"),
        y=Axis("Observed rate"),
        description=f"Observed against predicted {calibration.metric}, as logged and calibrated.",
    )
