"""Train retrieving agents on KuaiRand's raw log: python examples/kuairand_agents/run.py FOLDER"""

import argparse
import glob
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import trimtab
from trimtab.evaluation.estimate import Estimate

HERE = Path(__file__).parent
DEPTH, CASES = 50, 3_000


def run(folder: Path, out: Path):
    """By agent: how often a held-out user's next long view is among its first `DEPTH` videos."""
    events = f"{glob.escape(str(folder.resolve()))}/log_standard_*_pure.csv*"
    trained = trimtab.agent.train(HERE / "retrievers.toml", out, events=events)
    known, later = trained.course.episodes, trained.course.held_out
    steps = np.random.default_rng(0).permutation(np.flatnonzero(later.reward > 0))[:CASES]
    lists = {"popular": np.argsort(-np.bincount(known.shown[:, 0], known.reward))[None, :DEPTH]}
    for name, agent in trained.agents.items():
        agent.world = replace(agent.world, slots=DEPTH)
        lists[name] = agent.act(later.observe(steps))
    users = np.unique(later.users[later.episode[steps]], return_inverse=True)[1]
    hits = {name: (found == later.shown[steps]).any(axis=1) for name, found in lists.items()}
    cases = Estimate.total(np.bincount(users))
    return {name: Estimate.total(np.bincount(users, hit)) / cases for name, hit in hits.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="KuaiRand-Pure's data folder")
    parser.add_argument("--out", type=Path, default=Path("runs/kuairand_agents"))
    arguments = parser.parse_args()
    try:
        rates = run(arguments.folder, arguments.out)
    except trimtab.InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    print(f"Observed hit rate among {DEPTH} videos, with 95% intervals")
    for name, rate in rates.items():
        print("{:12} {:.1%} ({:.1%} to {:.1%})".format(name, rate.value, *rate.interval()))
