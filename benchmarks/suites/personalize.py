"""What do personalised weights truly gain, on how much traffic, and is the verdict honest?

The feed of the `replayable` marketplace, whose pages' true rates are known, draws two weights for
every request of 25 candidates. The goal is first orders, keeping 97% of clicks and of orders. Half
of the users are held out, and their true rates are the judge. All figures are simulated.

On large logs, every method's dial is set by the truth so that the guardrails just bind:

- `oracle_share`: our gain over the best fixed weights, as a share of the gain of the same network
  trained on true rates. Fixed weights are the better of those on the raw predictions and those on
  predictions recalibrated on the same log. `confirmed_oracle_share` counts no gain where the
  verdict did not confirm one, and `large_power` is the share where it did.
- `data_efficiency`: the whole log, over the traffic with which the default learner matches DDPG's
  lift on the whole log, or the fixed weights' if that is more. Where the least traffic tried
  already does, `data_efficiency_is_floor` is 1.

On small logs, the product sets the dial:

- `held_share`: the guardrails truly hold. It is the worse of two shares: of the saved policy, and
  of the personalised one wherever a margin was found for it, saved or not.
- `false_gain`: a gain is declared in the `null` scenario. `power` is the same where there is one.
"""

import sys
from collections import defaultdict

import numpy as np
from scipy.stats import binomtest

from benchmarks.personal_market import Log, Truth
from trimtab.learning.personal.learner import learn
from trimtab.learning.training import Training

_SMALL = 16_000
_SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_JUDGING_REQUESTS = 120_000


def run(seed, quick):
    large, large_seeds, small_seeds = (160_000, 1, 10) if quick else (500_000, 3, 100)
    figures = _gains(large, range(1000 * seed + 500, 1000 * seed + 500 + large_seeds))
    return figures | _rates(range(1000 * seed, 1000 * seed + small_seeds))


def _learn(study, seed, learner="replay"):
    return learn(study, learner, Training(seed=seed, epochs=15))


def _gains(requests, seeds):
    runs = []
    for seed in seeds:
        runs.append(_large_run(requests, seed))
        print(f"{requests:,} requests, seed {seed}: {runs[-1]}", file=sys.stderr)
    mean = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    attainable = mean["oracle_lift"] - mean["fixed_lift"]
    return {
        "oracle_share": (mean["lift"] - mean["fixed_lift"]) / attainable,
        "confirmed_oracle_share": mean.pop("confirmed_gain") / attainable,
        "ddpg_oracle_share": (mean["ddpg_lift"] - mean["fixed_lift"]) / attainable,
        "data_efficiency": 1 / mean.pop("matching_share"),
        "large_requests": requests,
        "large_seeds": len(runs),
    } | mean


def _large_run(requests, seed):
    log = Log("replayable", requests, seed)
    truth = Truth(log.study(_JUDGING_REQUESTS / requests, oracle=True))
    oracle = truth.of(_learn(log.study(oracle=True), seed))
    study = log.study()
    fixed, learned = np.nanmax([truth.fixed(), truth.recalibrated(study)]), _learn(study, seed)
    # A learner that cannot keep the guardrails leaves a team with fixed weights.
    lift, ddpg = (
        np.nan_to_num(truth.of(each), nan=fixed) for each in (learned, _learn(study, seed, "ddpg"))
    )
    matches = (s for s in _SHARES if truth.of(_learn(log.study(s), seed)) > max(ddpg, fixed))
    share = next(matches, 1 if lift >= ddpg else np.inf)
    figures = {
        "fixed_lift": fixed,
        "lift": lift,
        "oracle_lift": oracle,
        "ddpg_lift": ddpg,
        "confirmed_gain": (lift - fixed) * learned.is_personalised,
        "large_power": learned.is_personalised,
        "large_held_share": log.holds(study, learned.choice.found.policy),
        "matching_share": share,
        "data_efficiency_is_floor": share == _SHARES[0],
    }
    return {name: round(float(value), 5) for name, value in figures.items()}


def _rates(seeds):
    seen = defaultdict(list)
    for seed in seeds:
        log = Log("replayable", _SMALL, seed)
        learned = _learn(log.study(), seed)
        seen["saved_held_share"].append(log.holds(learned.study, learned.choice.found.policy))
        seen["moved_share"].append(learned.choice.reason == "tuned")
        if learned.personal.reason == "tuned":
            seen["personalised_held_share"].append(log.holds(learned.study, learned.best.policy))
        seen["power"].append(_declares_gain(learned))
        seen["false_gain"].append(_declares_gain(_learn(Log("null", _SMALL, seed).study(), seed)))
        tallies = {name: f"{sum(found)}/{len(found)}" for name, found in seen.items()}
        print(f"{_SMALL:,} requests, seed {seed}: {tallies}", file=sys.stderr)
    held = [found for name, found in seen.items() if name.endswith("held_share")]
    seen["held_share"] = min(held, key=np.mean)
    figures = {"small_requests": _SMALL, "seeds": len(seeds)}
    for name, found in seen.items():
        low, high = binomtest(int(sum(found)), len(found)).proportion_ci()
        figures |= {name: float(np.mean(found)), f"{name}_low": low, f"{name}_high": high}
    return figures


def _declares_gain(learned):
    return bool(learned.is_personalised or learned.gain.interval()[0] > 0)
