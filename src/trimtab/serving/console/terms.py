"""Between the booking form's fields and a campaign."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from trimtab.data.config import convert
from trimtab.errors import FieldError, InputError
from trimtab.formula.text import number_label
from trimtab.serving.console import conditions
from trimtab.serving.console.forms import Form, sentence
from trimtab.traffic.campaign import DEFAULT_KEEP, VALUE, Campaign, Goal

KINDS = {"floor": "At least", "target": "About", "cap": "At most"}
METRICS = {"impressions": "Impressions", "clicks": "Clicks", "orders": "Orders", "gmv": "Sales"}
MEASURES = {"total": "in total", "lift": "% more than unboosted", "share": "% of the site's"}
GUARDED = {
    VALUE: "the site's ranking value",
    "gmv": "the site's sales",
    "orders": "the site's orders",
    "clicks": "the site's clicks",
    "none": "nothing: no limit",
}
FORCE = "Book it even if it is out of reach, or names an attribute that has not arrived yet"
_LIMIT = re.compile(r"(value|gmv|orders|clicks) >= (0?\.\d+|1) \* baseline")
_FIELDS = {"goal": "amount", "goal.metric": "metric", "goal.kind": "kind", "keep": "rules"}
"""By a campaign's key, where it is not the field's own name."""
_WEEK = 7 * 86_400


def blank_fields(now: float, timezone: str) -> dict[str, str]:
    example = Campaign("a == 1", Goal("impressions", total=0), now, now + _WEEK, timezone)
    typed = ("attribute1", "value1", "formula", "amount", "start")
    return fields_of(example) | dict.fromkeys(typed, "") | {"way": "attributes"}


def fields_of(campaign: Campaign) -> dict[str, str]:
    goal = campaign.goal
    measure = next(name for name in MEASURES if getattr(goal, name) is not None)
    amount = getattr(goal, measure)
    rules = list(DEFAULT_KEEP if campaign.keep is None else campaign.keep)
    limit = _LIMIT.fullmatch(rules[0]) if rules else None
    start, end = (campaign.local(moment).replace(" ", "T") for moment in campaign.period)
    return conditions.item_fields(campaign.items) | {
        "kind": goal.kind,
        "amount": number_label(amount) if measure == "total" else _percent(amount),
        "measure": measure,
        "metric": goal.metric,
        "each": "yes" * (goal.per == "item"),
        "start": start,
        "end": end,
        "timezone": campaign.timezone,
        "cost": _percent(1 - float(limit[2])) if limit else "",
        "guarded": limit[1] if limit else "none",
        "rules": "\n".join(rules[bool(limit) :]),
        "priority": str(campaign.priority),
        "holdout": _percent(campaign.holdout),
        "stop_loss": "yes" * campaign.stop_loss,
        "scenes": ", ".join(campaign.scenes or ()),
        "audience": " ".join((campaign.audience or "").splitlines()),
        "queries": " ".join((campaign.queries or "").splitlines()),
    }


def limits_in_words(campaign: Campaign) -> str:
    own = fields_of(campaign)
    limit = [f"{own['cost']}% of {GUARDED[own['guarded']]}"] if own["cost"] else []
    rules = [f"what keeps {rule}" for rule in own["rules"].splitlines()]
    return ", and ".join(limit + rules) or "anything"


def value_limit(campaign: Campaign) -> float:
    """The share of the site's ranking value that it may cost; infinite with no such limit."""
    rules = map(_LIMIT.fullmatch, DEFAULT_KEEP if campaign.keep is None else campaign.keep)
    return min((1 - float(r[2]) for r in rules if r and r[1] == VALUE), default=float("inf"))


def plainly(text: str) -> str:
    """With the guardrails that it quotes put into words, where the form has some for them."""

    def words(rule: re.Match[str]) -> str:
        return f"its cost limit of {_percent(1 - float(rule[2]))}% of {GUARDED[rule[1]]}"

    told = re.sub(r": a stronger boost is predicted to cost too much of the \w+\.", ".", text)
    return re.sub(f"'{_LIMIT.pattern}'", words, told)


def read_campaign(form: Form, before: Campaign | None, now: float) -> Campaign | None:
    """None if the form has mistakes, which are then marked on it.

    What an edit leaves alone stays exactly as it was, also where the form is too coarse to say it.
    """
    typed = _read(form, now)
    terms = msgspec.to_builtins(before) if before else {}
    untouched = _read(Form.of(fields_of(before)), now) if before else {}
    if typed.get("timezone") != untouched.get("timezone"):
        untouched |= {"start": None, "end": None}
    terms |= {key: value for key, value in typed.items() if untouched.get(key, ...) != value}
    try:
        return None if form.errors else convert(terms, Campaign)
    except InputError as error:
        mark(form, error)
        return None


def mark(form: Form, error: InputError) -> None:
    """On the field that stands for the campaign's key at fault."""
    named = re.match(r"([\w.]+)(?:\[\d+\])?: (.*)", str(error), re.DOTALL)
    key, problem = named.groups() if named else ("body", str(error))
    fields = _FIELDS | {"items": conditions.FIELDS.get(form.text("way"), "attribute1")}
    advice = problem.replace("Use force", "Tick the last box under More options")
    form.errors.setdefault(fields.get(key) or fields.get(key.split(".")[0], key), sentence(advice))


def _read(form: Form, now: float) -> dict[str, Any]:
    readers: dict[str, Callable[[], object]] = {
        "items": lambda: conditions.read_items(form),
        "goal": lambda: _goal(form),
        "start": lambda: form.text("start") or float(int(now)),
        "end": lambda: form.text("end", required=True),
        "timezone": lambda: form.text("timezone") or "UTC",
        "keep": lambda: _keep(form),
        "priority": lambda: form.whole("priority", -(10**9), 10**9),
        "holdout": lambda: _share(form.number("holdout", 0, 50)),
        "stop_loss": lambda: bool(form.text("stop_loss")),
        "scenes": lambda: conditions.listed(form.text("scenes")) or None,
        "audience": lambda: form.text("audience") or None,
        "queries": lambda: form.text("queries") or None,
    }
    found = {}
    for key, read in readers.items():
        with form.checking():
            found[key] = read()
    return found


def _goal(form: Form) -> dict[str, object]:
    if (measure := form.text("measure")) not in MEASURES:
        raise FieldError("measure", "choose one")
    low, high = {"total": (0, 1e15), "lift": (-100, 1e8), "share": (0, 100)}[measure]
    amount = form.number("amount", low, high)
    return {
        "metric": form.text("metric"),
        measure: amount if measure == "total" else _share(amount),
        "per": "item" if form.text("each") else "set",
        "kind": form.text("kind"),
    }


def _keep(form: Form) -> list[str] | None:
    """None is the default, which also guards each category."""
    rules = form.lines("rules")
    if (metric := form.text("guarded")) != "none":
        kept = f"{1 - form.number('cost', 0, 100) / 100:.10f}".rstrip("0").removesuffix(".")
        rules.insert(0, f"{metric} >= {kept} * baseline")
    return None if tuple(rules) == DEFAULT_KEEP else rules


def _percent(share: float) -> str:
    return number_label(round(100 * share, 8))


def _share(percent: float) -> float:
    return round(percent / 100, 10)
