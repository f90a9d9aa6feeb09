"""`POST /v1/recommend` on loopback: 100,000 items, 300 candidates, the default build.

One connection asks for a known user beside an anchor, and waits for each reply; every tenth page
gets a click, which the next request must take in. The server has one worker, and logs every
candidate. After each request an engine in this process answers the same one with timers around its
stages, so both see the same load on the machine. Times are in milliseconds.

`predictor` is the time inside LightGBM alone, whose size is `trees`. `overhead` is the median of
`http`, the whole request as the client sees it, over the predictor's. `features` includes making
the predictor's matrices; `other` is the rest of the engine: checks, joins and the log.
"""

import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import lightgbm
import numpy as np

import trimtab
from benchmarks.made_up_shop import made_up_shop
from benchmarks.servers import serving
from trimtab.engine.features import Features
from trimtab.engine.ranker import Ranker
from trimtab.engine.recommending.recommender import Recommender

ITEMS, WARM_UP = 100_000, 100
STAGES = {
    "recall": (Recommender, "request"),
    "features": (Features, "columns"),
    "predictor": (lightgbm.Booster, "predict"),
    "policy": (Ranker, "boosted"),
}


def run(seed, quick):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        events, trees = build(folder, seed, visits=60_000 if quick else 200_000)
        figures = measure(folder, events, 500 if quick else 5_000, seed)
    return {"items": ITEMS, "trees": trees} | figures


def build(folder, seed, visits):
    print("building", file=sys.stderr)
    events, items = made_up_shop(ITEMS, visits // 10, visits, seed)
    items.write_parquet(folder / "items.parquet")
    settings = {"report": {"holdout": "0d"}, "goal": {"margin": 0}}
    built = trimtab.build(
        settings, folder / "run", events=events, items=folder / "items.parquet", seed=seed
    )
    return events, sum(p.booster.num_trees() for p in built.model.predictors.learnt.trees.values())


def measure(folder, events, requests, seed):
    print("serving", file=sys.stderr)
    asked = events.sample(WARM_UP + requests, seed=seed).select("user_id", "item_id").rows()
    spent, times, different = Counter(), [], 0
    with ExitStack() as stack:
        state = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(serving(Path(state, "server"), folder / "run"))
        client = stack.enter_context(trimtab.Client(server.url, timeout=60))
        engine = stack.enter_context(trimtab.Engine(folder / "run", Path(state, "engine")))
        for stage, (owner, name) in STAGES.items():
            stack.enter_context(patch.object(owner, name, _timed(owner, name, stage, spent)))
        for number, (user, anchor) in enumerate(asked):
            spent.clear()
            pages = []
            for stage, side in (("http", client), ("engine", engine)):
                start = perf_counter()
                pages.append(side.recommend(user, anchor, request_id=number).items)
                spent[stage] = perf_counter() - start
            different += pages[0] != pages[1]
            spent["features"] -= spent["predictor"]
            spent["other"] = spent["engine"] - sum(spent[stage] for stage in STAGES)
            times.append(dict(spent))
            if number % 10 == 0:
                click = {"event_id": number, "type": "click", "request_id": number}
                for side in (client, engine):
                    side.events([click | {"item_id": pages[0][0]}])
        engine.flush()
        candidates = trimtab.log(engine.folder).rows / len(asked)
    figures = {"candidates": candidates, "different_pages": different}
    for stage in ("http", "engine", *STAGES, "other"):
        p50, p99 = 1e3 * np.percentile([each[stage] for each in times[WARM_UP:]], [50, 99])
        figures |= {f"{stage}_p50": float(p50), f"{stage}_p99": float(p99)}
    return figures | {"overhead": figures["http_p50"] / figures["predictor_p50"]}


def _timed(owner, name, stage, spent):
    function = getattr(owner, name)

    def timed(*arguments, **options):
        start = perf_counter()
        found = function(*arguments, **options)
        spent[stage] += perf_counter() - start
        return found

    return timed
