"""`trimtab serve` against a lean FastAPI + uvicorn + NumPy endpoint, under wrk on loopback.

Each has one worker and logs every candidate; our housekeeping is running too. wrk keeps 16
connections busy with 200 different bodies, each sent under a new request ID. A body has a user and
200 candidates in four columns: `item_id`, `pctr`, `pcvr` and `price`. Ten are returned.

`speedup` is our requests a second over the peer's, and `p99_ratio` our 99th percentile over its.
Each figure is the median of three rounds, in which the servers take turns and start afresh. Those
ending in `_20` and `_2000` have that many candidates, and `_rules` adds a `category` column, a
price filter and a spacing rule on both sides; these get one round. `errors` counts failed requests,
`unlogged` those answered but missing from either log, and `different_pages` those of the 200 bodies
on which the two disagree.

`campaign_slowdown` is our requests a second with no campaign over those with 100 live ones, whose
control process is running too. Both get bodies with a category, a seller, a flag and a country.
`campaigns_priced` is how many still had a price above zero at the end, in the worst round, and
`campaign_pages_changed` the share of pages that they changed.

`personalized_slowdown` is our requests a second with fixed weights over those with a policy that
`personalize` wrote; see `benchmarks/personalized_serving.py`.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

import trimtab
from benchmarks import live_campaigns
from benchmarks.personalized_serving import personalized
from benchmarks.servers import process_group, serving
from trimtab.client import ServerError

BODIES, CONNECTIONS, CATALOGUE = 200, 16, 100_000
WARM_UP_SECONDS = 3
SETTINGS = '[scenes.default]\nscore = "pctr * (1 + pcvr * (8 + 0.05 * price))"\nslots = 10\n'
RULES = """
[scenes.default.page]
eligible = "price <= 150"
spacing = [{ by = "category", most = 1, window = 3 }]
"""
ROOT = Path(__file__).parents[2]


@dataclass
class Case:
    candidates: int
    rules: bool = False


def generate(case, rng):
    for _ in range(BODIES):
        items = rng.choice(CATALOGUE, case.candidates, replace=False)
        columns = {
            "item_id": [f"sku{item}" for item in items],
            "pctr": rng.beta(2, 40, len(items)).round(6).tolist(),
            "pcvr": rng.beta(2, 25, len(items)).round(6).tolist(),
            "price": rng.lognormal(3.4, 0.8, len(items)).round(2).tolist(),
        }
        if case.rules:
            columns["category"] = [f"c{item % 12}" for item in items]
        yield {"request_id": "NUMBER", "user_id": f"u{rng.integers(10**6)}", "candidates": columns}


@contextmanager
def ours(case, folder):
    """Yields the URL, and a function that stops the server and counts the candidates logged."""
    (settings := folder / "serve.toml").write_text(SETTINGS + RULES * case.rules)
    with serving(folder / "state", settings) as server:

        def logged():
            server.stop()
            return trimtab.log(server.state).rows

        yield server.url, logged


@contextmanager
def theirs(case, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peers.fastapi_ranker:app"]
    command += ["--port", port, "--loop", "uvloop", "--http", "httptools"]
    command += ["--no-access-log", "--no-proxy-headers", "--log-level", "warning"]
    environment = {"RANKER_LOG": str(folder / "log.jsonl"), "RANKER_RULES": "on" * case.rules}
    with process_group(command, environment, cwd=ROOT) as process:

        def logged():
            process.terminate()
            process.wait()
            with (folder / "log.jsonl").open("rb") as lines:
                return case.candidates * sum(1 for _ in lines)

        yield f"http://127.0.0.1:{port}", logged


def pages(url, bodies, prefix="check"):
    with trimtab.Client(url) as client:
        for _ in range(300):  # the peer does not say when it is up
            try:
                return [
                    client.rank(**body | {"request_id": f"{prefix}-{number}"}).items
                    for number, body in enumerate(bodies)
                ]
            except ServerError:
                time.sleep(0.1)
    raise RuntimeError(f"{url} does not answer")


def load(url, bodies_file, prefix, seconds):
    command = ["wrk", "--threads=1", f"--connections={CONNECTIONS}", f"--duration={seconds}s"]
    command += ["--script", ROOT / "benchmarks/requests.lua", f"{url}/v1/rank"]
    done = subprocess.run([*command, "--", bodies_file, prefix], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def written(bodies, folder):
    (path := Path(folder, "bodies.jsonl")).write_text("".join(json.dumps(b) + "\n" for b in bodies))
    return path


def one_round(server, case, bodies, seconds):
    with tempfile.TemporaryDirectory() as scratch, server(case, Path(scratch)) as (url, logged):
        bodies_file = written(bodies, scratch)
        served = pages(url, bodies)
        warm_up = load(url, bodies_file, "warm", WARM_UP_SECONDS)
        timed = load(url, bodies_file, "timed", seconds)
        answered = len(bodies) + warm_up["requests"] + timed["requests"]
        return timed | {
            "rate": timed["requests"] / timed["seconds"],
            "errors": warm_up["errors"] + timed["errors"],
            "unlogged": max(answered - logged() // case.candidates, 0),
            "pages": served,
        }


def compare(case, rng, rounds, seconds):
    bodies = list(generate(case, rng))
    turns = [
        [one_round(server, case, bodies, seconds) for server in (ours, theirs)]
        for _ in range(rounds)
    ]
    us, peer = (
        {name: median(turn[side][name] for turn in turns) for name in ("rate", "p50_ms", "p99_ms")}
        for side in (0, 1)
    )
    figures = {
        "speedup": us["rate"] / peer["rate"],
        "p99_ratio": us["p99_ms"] / peer["p99_ms"],
        "requests_per_second": us["rate"],
        "peer_requests_per_second": peer["rate"],
        **{name: us[name] for name in ("p50_ms", "p99_ms")},
        **{f"peer_{name}": peer[name] for name in ("p50_ms", "p99_ms")},
    }
    faults = {n: sum(side[n] for turn in turns for side in turn) for n in ("errors", "unlogged")}
    paired = zip(*(side["pages"] for side in turns[0]), strict=True)
    return figures, faults | {"different_pages": sum(one != other for one, other in paired)}


def campaign_round(bodies, rng, seconds):
    """With no `rng`, no campaigns."""
    with tempfile.TemporaryDirectory() as scratch, ours(Case(200), Path(scratch)) as (url, _):
        bodies_file = written(bodies, scratch)
        natural = pages(url, bodies)
        if rng:
            live_campaigns.book(url, Path(scratch, "state"), bodies, rng)
        paired = zip(natural, pages(url, bodies, "again"), strict=True)
        changed = np.mean([set(one) != set(other) for one, other in paired])
        load(url, bodies_file, "warm", WARM_UP_SECONDS)
        timed = load(url, bodies_file, "timed", seconds)
        rate = timed["requests"] / timed["seconds"]
        return timed | {"rate": rate, "priced": live_campaigns.priced(url), "changed": changed}


def with_campaigns(rng, rounds, seconds):
    bodies = [live_campaigns.with_attributes(body, rng) for body in generate(Case(200), rng)]
    turns = [[campaign_round(bodies, own, seconds) for own in (None, rng)] for _ in range(rounds)]
    plain, boosted = zip(*turns, strict=True)
    rates = [median(turn["rate"] for turn in side) for side in (plain, boosted)]
    figures = {
        "campaign_slowdown": rates[0] / rates[1],
        "requests_per_second_campaigns": rates[1],
        "campaigns_priced": min(turn["priced"] for turn in boosted),
        "campaign_pages_changed": float(median(turn["changed"] for turn in boosted)),
    }
    return figures, sum(turn["errors"] for turn in (*plain, *boosted))


def run(seed, quick):
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk on the PATH: apt install wrk")
    rng, seconds = np.random.default_rng(seed), 5 if quick else 10
    figures, faults = compare(Case(200), rng, 3, seconds)
    for name, case in {"20": Case(20), "2000": Case(2000), "rules": Case(200, True)}.items():
        more, more_faults = compare(case, rng, 1, seconds)
        figures |= {f"{figure}_{name}": value for figure, value in more.items()}
        faults = {fault: count + more_faults[fault] for fault, count in faults.items()}
    more, errors = with_campaigns(rng, 1 if quick else 3, seconds)
    personal, failed = personalized(rng, 1 if quick else 3, seconds)
    return faults | {"errors": faults["errors"] + errors + failed} | figures | more | personal
