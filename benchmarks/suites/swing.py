"""Swing against LibRecommender's (recfarm 0.2.1, in Rust), on the same cores.

Each run is a process of its own that starts from the same user-item pairs in memory, and ends with
every item's neighbours. We keep the best 50; the peer keeps them all, and cannot cap. Times leave
out imports and compilation. Memory is the process's peak, imports included (Linux only).

The inputs are 1M distinct, skewed pairs (300,000 when quick), and with TRIMTAB_DATA, Online
Retail's under `retail_`. The peer runs as it comes, caching what pairs of users share, which takes
gigabytes, and again `uncached`. `speedup_exact`, with no cap, and `speedup`, at our default of
1,000 users an item, are against the quicker of the two. `memory_ratio` is against its default,
and `memory_ratio_uncached` against the other.

`hit_rate_ratio` is the capped lists' hit rate over the exact ones': how often a held-out item of a
user is a neighbour of another of that user's items. `agreement` is the share of the peer's ten best
neighbours that are among our ten, on up to 200 items; ties may fall otherwise. `large_` is ours
alone, capped, on 10M pairs (2M when quick).
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.peers.environment import python_with
from trimtab.data.shop import ShopSpec, read_shop
from trimtab.data.shop.shop import ITEM, USER
from trimtab.recall.channels.swing import SwingSettings, swing_of
from trimtab.recall.pairs import NEIGHBOUR, neighbour_table, pair_matrix

TOP, CAP = 50, SwingSettings().max_users_per_item
PEER_CACHE = 100_000_000
RETAIL = {"user_id": "CustomerID", "item_id": "StockCode", "price": "UnitPrice"}


def generate(seed, pairs):
    """A user to 10 pairs and an item to 20. Activity is log-normal, and popularity Zipf's at 0.6.
    Half of a user's items come from a topic of its own, so that there is something to find."""
    rng = np.random.default_rng(seed)
    users, items, draws = pairs // 10, pairs // 20, pairs * 3 // 2
    activity, popularity = rng.lognormal(0, 1, users), np.arange(1, items + 1) ** -0.6
    user = rng.choice(users, draws, p=activity / activity.sum())
    item = rng.choice(items, draws, p=popularity / popularity.sum())
    topics = items // 200
    by_topic = popularity.reshape(-1, topics)  # item i is of topic i % topics
    taste = rng.choice(topics, users, p=by_topic.sum(0) / popularity.sum())[user]
    ladder = (by_topic.cumsum(0) / by_topic.sum(0) + np.arange(topics)).T.ravel()
    rank = np.searchsorted(ladder, taste + rng.random(draws)) % 200
    item = np.where(rng.random(draws) < 0.5, rank * topics + taste, item)
    return pl.DataFrame({USER: user, ITEM: item}).cast(pl.Int32).unique(maintain_order=True)


def split(pairs, count):
    """The first `count` pairs, and rows of an item among them and a later one of the same user."""
    known, later = pairs.head(count), pairs.slice(count, 200_000).rename({ITEM: NEIGHBOUR})
    return known, later.join(known.unique(USER, keep="first"), on=USER)


def neighbours(users, items, cap, seed):
    matrix = pair_matrix(users, items, items.max() + 1)
    keys = np.random.default_rng(seed).integers(0, 2**64, matrix.shape[0], np.uint64)
    every = np.ones(matrix.shape[1], bool)
    settings = SwingSettings(top=TOP, max_users_per_item=cap)
    return neighbour_table(swing_of(matrix, keys, every, every, settings))


def measure_ours(path, cap, seed):
    pairs = dict(np.load(path))
    neighbours(pairs["users"][:1000], pairs["items"][:1000], cap, seed)
    start, cpu = time.perf_counter(), time.process_time()
    table = neighbours(pairs["users"], pairs["items"], cap, seed)
    figures = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    table.write_parquet(Path(path).with_suffix(".parquet"))
    print(json.dumps(figures | {"megabytes": int(peak) / 1024}))


def measured(label, *command):
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    figures = json.loads(done.stdout)
    print(label, {k: round(v, 2) for k, v in figures.items() if k != "neighbours"}, file=sys.stderr)
    return figures


def compare(known, held_out, seed, with_peer=True):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.npz")
        np.savez(path, users=known[USER].to_numpy(), items=known[ITEM].to_numpy())

        def ours(cap):
            label = f"{len(known):,} pairs, cap {cap}"
            figures = measured(label, sys.executable, "-m", __name__, path, cap, seed)
            table = pl.read_parquet(path.with_suffix(".parquet"))
            hits = held_out.join(table, on=[ITEM, NEIGHBOUR], how="semi")
            return figures | {"hit_rate": len(hits) / len(held_out)}, table

        capped, _ = ours(CAP)
        if not with_peer:
            return {"pairs": len(known), **capped}
        exact, table = ours(0)
        python = python_with("recfarm", ["recfarm==0.2.1", "numpy", "scipy"])
        script = Path(peers.__file__).with_name("librecommender_swing.py")
        command = python, script, path, pl.thread_pool_size(), TOP
        peer = measured("the peer", *command, PEER_CACHE)
        uncached = measured("the peer, uncached", *command, 0)
    quickest = min(peer["seconds"], uncached["seconds"])
    peak = max(exact["megabytes"], capped["megabytes"])
    best = dict(table.group_by(ITEM).agg(pl.col(NEIGHBOUR).head(10)).iter_rows())
    shared = [j in best.get(int(i), ()) for i, own in peer.pop("neighbours").items() for j in own]
    return {
        "pairs": len(known),
        **capped,
        **{f"{name}_exact": value for name, value in exact.items()},
        **{f"peer_{name}": value for name, value in peer.items()},
        **{f"peer_{name}_uncached": uncached[name] for name in peer},
        "speedup_exact": quickest / exact["seconds"],
        "speedup": quickest / capped["seconds"],
        "hit_rate_ratio": capped["hit_rate"] / exact["hit_rate"],
        "memory_ratio": peak / peer["megabytes"],
        "memory_ratio_uncached": peak / uncached["megabytes"],
        "agreement": float(np.mean(shared)),
    }


def run(seed, quick):
    pairs, large = (300_000, 2_000_000) if quick else (1_000_000, 10_000_000)
    neighbours(
        np.int32([0, 0, 1, 1]), np.int32([0, 1, 0, 1]), 0, seed
    )  # compiles, for all the runs
    figures = {"threads": pl.thread_pool_size()} | compare(
        *split(generate(seed, pairs), pairs), seed
    )
    folder = Path(os.environ.get("TRIMTAB_DATA", ""), "online_retail")
    if folder.is_dir():
        events = read_shop(ShopSpec(folder, columns=RETAIL)).events
        bought = events.select(USER, ITEM).unique(maintain_order=True)
        bought = bought.sample(fraction=1, shuffle=True, seed=seed)
        found = compare(*split(bought, len(bought) * 95 // 100), seed)
        figures |= {f"retail_{name}": value for name, value in found.items()}
    else:
        print("Set TRIMTAB_DATA to measure Online Retail too.", file=sys.stderr)
    found = compare(*split(generate(seed, large), large), seed, with_peer=False)
    return figures | {f"large_{name}": value for name, value in found.items()}


if __name__ == "__main__":
    measure_ours(sys.argv[1], *map(int, sys.argv[2:]))
