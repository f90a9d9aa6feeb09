"""The SlateQ paper's table, in interest evolution: 3 slots, 10 candidates and a discount of 1.

A row is named for its training and then its serving optimiser. Rows that differ only in serving
share one training. An agent sees the interests and the candidates' topics, never a quality or the
budget, and learns the choice weights too. It trains on `training_steps` steps, where the paper
took 300,000. `heuristic` sorts by each topic's mean quality, which only it is told.

Every figure is simulated: a mean over three seeds, each with its own training and 5,000 new users.
`_low` and `_high` are a 95% interval over the seeds, never narrower than that over the users.
`quality` is the mean of the videos watched. `best_return` is that of the best row.
`--quick` has two seeds, 1,000 users and half the training.
"""

import sys
import time
from collections import defaultdict

import numpy as np
from msgspec.structs import replace
from scipy import stats

from trimtab.learning.agents.agent import Lesson
from trimtab.learning.agents.course import Plan
from trimtab.learning.training import Training
from trimtab.simulation.slates.actors import Actor, RandomActor, top_slates
from trimtab.simulation.slates.interest_evolution import (
    MEAN_QUALITY,
    InterestEvolution,
    InterestSettings,
)
from trimtab.simulation.slates.rollouts import rollouts

AT_ONCE = 1_024
SHARED = {"discount": 1, "epochs": 1, "episodes": AT_ONCE, "weight_decay": 0.5}
# name: its settings, and the paper's return for each way of serving it
TRAININGS = {
    "myopic": ({"discount": 0, "optimiser": "top_k"}, {"top_k": 166.3, "greedy": 166.3}),
    "sarsa_top_k": ({"method": "sarsa", "optimiser": "top_k"}, {"top_k": 168.4}),
    "sarsa_greedy": ({"method": "sarsa", "optimiser": "greedy"}, {"greedy": 172.1}),
    "q_top_k": ({"optimiser": "top_k"}, {"top_k": 168.4}),
    "q_greedy": ({"optimiser": "greedy"}, {"greedy": 172.9}),
    "q_exact": ({"optimiser": "exact"}, {"top_k": 169.0, "greedy": 173.8, "exact": 174.6}),
}


class ByQuality(Actor):
    def act(self, seen, random=None):
        return top_slates(MEAN_QUALITY[seen.items - 1], 3)


class Counting(InterestEvolution):
    """Counts the steps that an agent chose a slate for."""

    steps = 0

    def respond(self, slates):
        self.steps += int((slates[:, 0] >= 0).sum())
        return super().respond(slates)


def trained(settings, rounds, seed):
    environment = Counting(InterestSettings(users=AT_ONCE, recent=1))
    log = rollouts(environment, RandomActor(environment.world), AT_ONCE, seed, explore=True)
    lesson = Lesson(log, log.keep(np.zeros(len(log), bool)), environment, Training(seed=seed))
    agent = Plan.of("slateq", SHARED | {"rounds": rounds} | settings).taught(lesson)
    return agent, environment.steps


def judged(actor, users, seed):
    """Each user's return, and the mean quality."""
    environment = InterestEvolution(InterestSettings(users=min(users, 2_500), recent=1))
    episodes = rollouts(environment, actor, users, seed)
    return episodes.totals, episodes.extras["quality"].sum() / episodes.steps.taken.sum()


def interval(name, per_seed):
    """`per_seed` has a row of users' values for each seed."""
    per_seed = np.asarray(per_seed)
    means = per_seed.mean(axis=1)
    margin = stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)
    margin = max(margin, 1.96 * per_seed.std() / np.sqrt(per_seed.size))
    mean = float(means.mean())
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def run(seed, quick):
    seeds, users = (2, 1_000) if quick else (3, 5_000)
    returns, qualities, steps, papers = defaultdict(list), defaultdict(list), [], {"random": 159.2}

    def judge(row, actor, own):
        totals, quality = judged(actor, users, own + 500)
        returns[row].append(totals)
        qualities[row].append([quality])
        print(f"{time.process_time():4.0f} s  {own} {row:20} {totals.mean():.1f}", file=sys.stderr)

    for own in range(3 * seed, 3 * seed + seeds):
        judge("random", RandomActor(InterestEvolution().world, own), own)
        judge("heuristic", ByQuality(), own)
        for name, (settings, servings) in TRAININGS.items():
            agent, count = trained(settings, 4 if quick else 9, own)
            steps.append(count)
            for serving, paper in servings.items():
                agent.settings = replace(agent.settings, serving=serving)
                judge(row := f"{name}_{serving}", agent, own)
                papers[row] = paper

    best = max(set(papers) - {"random"}, key=lambda row: np.mean(returns[row]))
    heuristic = np.mean(returns["heuristic"])
    figures = {"seeds": seeds, "users": users, "training_steps": int(np.mean(steps)), "best": best}
    figures |= interval("best_return", returns[best])
    ratios = 1 + np.subtract(returns[best], returns["heuristic"]) / heuristic
    figures |= interval("return_vs_heuristic", ratios)
    for row in returns:
        figures |= interval(f"{row}_return", returns[row])
        figures |= interval(f"{row}_quality", qualities[row])
        figures |= {f"{row}_paper_return": papers[row]} if row in papers else {}
    return figures
