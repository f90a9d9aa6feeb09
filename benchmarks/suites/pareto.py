"""Two objectives under every way to weigh them, with the same models, data and schedule.

- `market_*`, simulated: clicks and dwell in the default marketplace's feed. Each seed is another
  marketplace. Pages are chosen from all 50 candidates of later requests, and scored by true rates.
- `kuairand_*`, observed: clicks and watch time (up to ten minutes) on Kuaishou's KuaiRand-Pure,
  from `TRIMTAB_DATA`. A request is a user's videos in one tab on one day, and three are chosen.
  Each seed learns from a sample of the earlier requests, and is judged on the later requests of
  its own fifth of the users, where these have several videos.

An arm's figures are its lift in each objective over a random order, and their product, the
hypervolume. `singles` and `grid` have the hypervolume of several models together, so they cost as
many trainings. `*_over_even` is the change in hypervolume against fixed even weights. `_low` and
`_high` are 95% intervals over the seeds. `step_slowdown` is PAPERec's CPU time for a training step
over that of fixed weights, at the default model size, on the data where it is worse.
"""

import os
import sys
import time
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from scipy import stats

from trimtab.data.config import convert
from trimtab.data.log import LogReader
from trimtab.formula import Column
from trimtab.jobs.pareto import read_course
from trimtab.learning.devices import repeatable
from trimtab.learning.pareto.hypervolume import hypervolume
from trimtab.learning.pareto.judging import Judge
from trimtab.learning.pareto.ranker import scores_of
from trimtab.learning.pareto.settings import Balance, Model, Settings
from trimtab.learning.pareto.trainer import Trainer
from trimtab.learning.training import Training
from trimtab.simulation.market import Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.tables import Tables

SMALL = {"model": {"width": 16, "heads": 2}, "training": {"epochs": 3, "patience": 3}}
SETS = {"singles": ["first_only", "second_only"], "grid": ["fixed_25", "fixed_50", "fixed_75"]}


def run(seed, quick):
    seeds, rows = range(1000 * seed, 1000 * seed + (2 if quick else 5)), 15_000 if quick else 35_000
    sources = {"market": (_market(each, rows) for each in seeds)}
    folder = Path(os.environ.get("TRIMTAB_DATA", ""), "kuairand_pure")
    if folder.is_dir():
        sources["kuairand"] = _kuairand(folder, seeds, rows)
    else:
        print("kuairand_pure is not under TRIMTAB_DATA: its figures are left out", file=sys.stderr)
    figures = {}
    for source, trials in sources.items():
        found = defaultdict(list)
        for each, trial in zip(seeds, trials, strict=True):
            for name, value in _compare(source, each, *trial).items():
                found[name].append(value)
        figures[f"{source}_step_slowdown"] = _step_slowdown(*trial[:2])
        for name, values in found.items():
            mean, reach = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
            ends = {"": mean, "_low": mean - reach, "_high": mean + reach}
            figures |= {f"{source}_{name}{end}": float(value) for end, value in ends.items()}
    slowdown = max(figures[f"{source}_step_slowdown"] for source in sources)
    return {"seeds": len(seeds), "step_slowdown": slowdown, **figures}


def _arms(first, second):
    shares = {
        "first_only": 1,
        "second_only": 0,
        "fixed_25": 0.25,
        "fixed_50": 0.5,
        "fixed_75": 0.75,
    }
    return {name: Balance("fixed", {first: w, second: 1 - w}) for name, w in shares.items()} | {
        "mgda": Balance("mgda"),
        "pe_ltr": Balance("pe-ltr", floors={first: 0.4, second: 0.4}),
        "paperec": Balance("paperec"),
    }


def _compare(source, seed, course, settings, judge):
    inputs, lifts, figures = course.features.inputs.per_row(judge.batch), {}, {}
    training = Training("cpu", seed, settings.training.epochs, settings.training.patience)
    for arm, balance in _arms(*settings.objectives).items():
        trainer = Trainer(course, msgspec.structs.replace(settings, balance=balance), training)
        trainer.fit()
        with repeatable(seed):
            outputs = trainer.ranker.outputs(inputs, judge.batch.offsets)
        lifts[arm] = judge.lifts(judge.totals(scores_of(outputs)))
        figures |= {
            f"{arm}_{n}": lift for n, lift in zip(settings.objectives, lifts[arm], strict=True)
        }
        figures[f"{arm}_hypervolume"] = hypervolume(lifts[arm][None])
        weight = outputs[:, 0]
        print(
            f"{source}, seed {seed}, {arm}: lifts {lifts[arm].round(4)}, first weight "
            f"{weight.mean():.2f} ± {weight.std():.2f}, {time.process_time():.0f} CPU-seconds",
            file=sys.stderr,
        )
    for name, arms in SETS.items():
        figures[f"{name}_hypervolume"] = hypervolume(np.array([lifts[arm] for arm in arms]))
    for arm in ("mgda", "pe_ltr", "paperec"):
        figures[f"{arm}_over_even"] = (
            figures[f"{arm}_hypervolume"] - figures["fixed_50_hypervolume"]
        )
    return figures


def _step_slowdown(course, settings):
    """The median over the same minibatches, taken in turns."""
    trainers = [
        Trainer(
            course, msgspec.structs.replace(settings, balance=Balance(m), model=Model()), Training()
        )
        for m in ("paperec", "fixed")
    ]
    ratios = []
    with repeatable(0):
        batches = course.fitting.batches(settings.training.batch_rows, np.random.default_rng(0))
        for lists in islice(batches, 25):
            times = [time.process_time()]
            for trainer in trainers:
                trainer.step(lists)
                times.append(time.process_time())
            ratios.append(np.divide(*np.diff(times)))
    return float(np.median(ratios))


def _market(seed, rows):
    market = Market(load_scenario("default"), seed)
    tables = Tables(market)

    def feed(requests):
        while requests > 0:
            period = market.step()
            truth = period.truth
            frame = tables.candidates(period).with_columns(
                true_clicks=truth.click, true_dwell=truth.click * truth.dwell
            )
            frame = frame.filter(pl.col("scene") == "feed")
            frame = frame.filter(pl.col("request_id").rank("dense") <= requests)
            requests -= frame["request_id"].n_unique()
            yield frame

    log = pl.concat(feed(rows * 12 // 100)).drop_nulls("position")  # some go to early stopping
    later = pl.concat(feed(rows // 100))
    file = {
        "data": {
            "candidates": log,
            "items": tables.items(),
            "users": tables.users(),
            "holdout": 0.01,
        },
        "objectives": {"clicks": "clicked", "dwell": "dwell"},
        "features": {
            "numbers": ["pctr", "pdwell", "is_new_category", "category_activity", "novelty_score"],
            "labels": ["kind"],
        },
    }
    settings = convert(file | SMALL, Settings)
    course, settings = read_course(LogReader(settings.data), settings, "the benchmark", seed)
    truths = [Column("true_clicks"), Column("true_dwell")]
    reader = LogReader(settings.data.overridden(candidates=later))
    batch = reader.read([*course.features.inputs.formulas, *truths]).batch
    rates = np.column_stack([batch.columns.finite(truth) for truth in truths])
    return course, settings, Judge(batch, rates, settings.page)


def _kuairand(folder, seeds, rows):
    file = {
        "data": {
            "candidates": f"{folder}/log_standard_*_pure.csv*",
            "items": f"{folder}/video_features_basic_pure.csv*",
            "users": f"{folder}/user_features_pure.csv*",
            "outcomes": "all",
            "duplicates": "first",
            "columns": {
                "request_id": ["user_id", "date", "tab"],
                "item_id": "video_id",
                "timestamp": "time_ms",
                "category": "tag",
            },
        },
        "page": {"slots": 3},
        "objectives": {"clicks": "is_click", "watch": "min(play_time_ms / 1000, 600)"},
        "features": {
            "numbers": ["video_duration", "register_days"],
            "labels": ["tab"],
            "known_before": ["tab"],
        },
    }
    settings = convert(file | SMALL, Settings)
    whole, settings = read_course(LogReader(settings.data), settings, "the benchmark", seeds[0])
    held = whole.held_out
    for seed in seeds:
        random = np.random.default_rng(seed)
        fitting = _sample(whole.fitting, rows, random)
        course = replace(whole, fitting=fitting, stopping=_sample(whole.stopping, rows / 5, random))
        own = (held.batch.user_keys % 5 == seed % 5) & (held.batch.sizes > 1)
        rates = held.rates[held.batch.per_row(own)]
        yield course, settings, Judge(held.batch.keep_requests(own), rates, settings.page)


def _sample(lists, rows, random):
    kept = random.random(len(lists.sizes)) < rows / lists.sizes.sum()
    return replace(lists, starts=lists.starts[kept], sizes=lists.sizes[kept])
