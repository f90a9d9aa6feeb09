"""TPGR's tree against a flat softmax: the cost of a decision, and what each learns.

`tpgr_speedup` is the flat softmax's CPU time over the tree's for one sampled decision among 100,000
items, state included, when 256 users are decided at once; `tpgr_speedup_single` is for one user.
The tree has the default depth of 2. The flat softmax has the same state and width, and is spared
the masking of recent items.

`tpgr_ARM` is the simulated return of 16 recommendations in a ratings environment of 400 items, per
recommendation, for held-out users and after equal training. `flat` is a depth of 1.
"""

import sys
import time
from collections import defaultdict

import numpy as np
import polars as pl
import torch

from benchmarks.agents import seeds_of, with_interval
from trimtab.data.episodes import Observation, World
from trimtab.learning.agents.course import Course
from trimtab.learning.agents.item_tree import leaves_of
from trimtab.learning.agents.tpgr import Tpgr, TpgrSettings
from trimtab.learning.devices import repeatable
from trimtab.learning.training import Training
from trimtab.simulation.slates.ratings import Ratings
from trimtab.simulation.slates.rollouts import rollouts

ITEMS, STEPS = 100_000, 16
ARMS = {"pca": {"tree": "pca"}, "kmeans": {"tree": "kmeans"}, "flat": {"depth": 1}}


def run(seed, quick):
    figures, found = _speed(seed), defaultdict(list)
    for each in seeds_of(seed, quick):
        own = {"kind": "tpgr", "epochs": 3 if quick else 6}
        settings = {
            "episodes": {"reward": "value", "recent": STEPS},
            "environment": {"kind": "ratings", "steps": STEPS, "users": 64},
            "agents": {arm: own | more for arm, more in ARMS.items()},
        }
        course = Course.read(settings, each, events=_ratings(each))
        others = Ratings(course.held_out, course.environment.settings)
        for arm in ARMS:
            agent = course.train(arm, Training(seed=each))
            found[arm].append(rollouts(others, agent, 256, each).totals.mean() / STEPS)
        latest = {name: round(float(values[-1]), 3) for name, values in found.items()}
        print(f"seed {each}: {latest}, {time.process_time():.0f} CPU-seconds", file=sys.stderr)
    for arm, values in found.items():
        figures |= with_interval(f"tpgr_{arm}", values)
    return figures


def _ratings(seed, users=400, items=400):
    """From -1 to 1, by three hidden factors. Each user has rated half the items."""
    random = np.random.default_rng(seed)
    liking = random.normal(size=(users, 3)) @ random.normal(size=(3, items))
    who, what = np.nonzero(random.random(liking.shape) < 0.5)
    values = np.tanh(liking[who, what] + random.normal(0, 0.3, len(who)))
    times = 1.7e9 + random.permutation(len(who))
    return pl.DataFrame({"user_id": who, "item_id": what, "timestamp": times, "value": values})


def _speed(seed):
    random, settings = np.random.default_rng(seed), TpgrSettings()
    with repeatable(seed), torch.no_grad():
        agent = Tpgr(World(tuple(map(str, range(ITEMS))), np.zeros((ITEMS + 1, 0))), settings)
        leaves = leaves_of(random.normal(size=(ITEMS, 4)), settings.depth, "pca", random)
        agent.tree.plant(torch.tensor(leaves))
        agent.tree.vectors.normal_()
        vectors = torch.randn(settings.width + 1, ITEMS)

        def flat(seen, random):
            given = agent.tensors(seen)
            states, drawn = agent.state(given.recent, given.feedback), []
            for part in states.split(8):  # which stay in the cache
                sums = (part @ vectors).softmax(1).cumsum(1)
                drawn.append(torch.searchsorted(sums, torch.rand(len(part), 1) * sums[:, -1:]))
            return torch.cat(drawn).numpy()

        figures = {}
        for end, users, repeats in (("", 256, 7), ("_single", 1, 100)):
            recent, none = random.integers(1, ITEMS, (users, 20)), np.zeros((users, 0), int)
            seen = Observation(none, recent, random.uniform(-1, 1, recent.shape), none, none, none)
            times = [
                [_timed(act, seen, random) for act in (agent.act, flat)] for _ in range(repeats)
            ]
            tree, whole = np.median(times, axis=0) * 1e6 / users
            figures |= {f"tpgr_speedup{end}": float(whole / tree), f"tpgr_us{end}": float(tree)}
    return figures


def _timed(act, *arguments):
    start = time.process_time()
    act(*arguments)
    return time.process_time() - start
