"""The marketplace's related-items module, adding one part at a time. All figures are simulated.

Recall and predictors learn from four weeks of the site's log, and never see its own predictions.
Every arm then serves the same next day, and its pages are valued by the marketplace's true rates:
`clicks`, `orders` and `value` per visitor of the module, and `order_value`. A figure `ARM_METRIC`
is the relative change from the arm that `ARMS` names for it, as a mean over seeds, with its 95%
interval in `_low` and `_high`. `all_parts` is `tuned` against `start`.

`build` is a small `trimtab build`, which sees no impressions, and `site` the marketplace's own
recall and predictors, which are its truth plus noise. `discount_share` is the share of impressions
that discount recall had a part in. `delayed_bias` is that of benchmarks/delayed_bias.py.
"""

import sys
from functools import partial

import numpy as np
from scipy import stats

import trimtab
from benchmarks.delayed_bias import delayed_bias
from benchmarks.related_module import Module
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy

ORDERS, VALUE = "pctr * pcvr", "pctr * pcvr * price"
GATED = "pctr * pcvr * price^e * gate(price / anchor_price, low, high, k)"
PRICED = ("swing", "swing_price", "graph")
PLAIN, LATE = ("pctr", "pcvr"), ("pctr_price", "pcvr_late")
TUNED = None


def _by_variant(share):
    """The score with a price that far from the lowest variant's to the highest's."""
    return f"{VALUE} * (1 + 0.1 * {share} * (variants - 1))"


ARMS = {  # the arm that it is compared with, its channels, its models and its score
    "start": (None, PRICED[:1], PLAIN, ORDERS),
    "price_bands": ("start", PRICED[:2], PLAIN, ORDERS),
    "graph": ("price_bands", PRICED, PLAIN, ORDERS),
    "price_features": ("graph", PRICED, ("pctr_price", "pcvr_price"), ORDERS),
    "delayed_conversion": ("price_features", PRICED, LATE, ORDERS),
    "value_ranking": ("delayed_conversion", PRICED, LATE, VALUE),
    "gate": ("value_ranking", PRICED, LATE, f"{VALUE} * gate(price / anchor_price, 0.5, 2, 20)"),
    "tuned": ("gate", PRICED, LATE, TUNED),
    "mean_variant_price": ("value_ranking", PRICED, LATE, _by_variant(0.5)),
    "highest_variant_price": ("value_ranking", PRICED, LATE, _by_variant(1)),
    "discount_recall": ("tuned", (*PRICED, "discount"), LATE, TUNED),
}
COMPARISONS = {name: (name, arm[0]) for name, arm in ARMS.items() if arm[0]} | {
    "all_parts": ("tuned", "start"),
    "build": ("build", "start"),
    "site": ("site", "start"),
}


def run(seed, quick):
    seeds, users = (2, 1_500) if quick else (5, 2_000)
    figures = compare([trials(seeds * seed + k, users) for k in range(seeds)])
    return figures | delayed_bias(seed, **({"users": 4_000} if quick else {}))


def trials(seed, users):
    module, found, totals = Module(seed, users), {}, {}
    module.learn()

    def find(channels, models, requests, available):  # every trial has the same requests
        if (channels, models) not in found:
            found[channels, models] = module.candidates(requests, available, channels, models)
        return found[channels, models]

    tuned, plain = _tuned(module), Policy.of(ORDERS, Page(10))
    for name, (_, channels, models, score) in ARMS.items():
        policy = tuned if score is TUNED else Policy.of(score, Page(10))
        totals[name], shown = module.trial(policy, partial(find, channels, models))
        if "discount" in channels:
            sources = found[channels, models]["sources"].gather(shown)
            totals["discount_share"] = sources.str.contains("discount").mean()
    totals["site"] = module.trial(plain)[0]
    totals["build"] = module.trial(plain, module.built_pages)[0]
    values = {name: round(float(totals[name]["value"]), 3) for name in (*ARMS, "build", "site")}
    print(f"seed {seed}, value per visitor: {values}", file=sys.stderr)
    return totals


def compare(runs):
    figures = {"seeds": len(runs)}
    for name, (arm, before) in COMPARISONS.items():
        for metric in runs[0][arm]:
            changes = [each[arm][metric] / each[before][metric] - 1 for each in runs]
            mean = float(np.mean(changes))
            reach = float(stats.sem(changes) * stats.t.ppf(0.975, len(runs) - 1))
            key = f"{name}_{metric}"
            figures |= {key: mean, f"{key}_low": mean - reach, f"{key}_high": mean + reach}
    return figures | {"discount_share": float(np.mean([each["discount_share"] for each in runs]))}


def _tuned(module):
    """On predictions for the requests of the log's last day, under the guardrail of `build`."""
    requests = module.last_requests[:1_000]
    rows = module.candidates(requests, module.prices > 0, PRICED, LATE)
    ranges = {"e": [0, 1.5], "low": [0.02, 0.9], "high": [1.2, 50], "k": [2, 20]}
    goals = {
        "data": {"holdout": 0},
        "metrics": {"orders": ORDERS, "gmv": VALUE},
        "goal": {"baseline": ORDERS, "maximize": "gmv", "keep": ["orders >= 0.95 * baseline"]},
        "policy": {"score": GATED, "parameters": ranges},
    }
    return trimtab.tune(goals, candidates=rows, seed=module.seed).policy
