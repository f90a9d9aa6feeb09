"""REINFORCE with and without its corrections, on logs of a biased recommender. All is simulated.

Users have one of eight tastes, and click some of 200 items by it. The logging policy knows no
tastes: it shows each item by a fame that is unrelated to its appeal, and its chances are not given
to the agents. Each agent then retrieves four items for new users.

`reinforce_ARM` is the true click rate of four items drawn from the policy, as a share of the way
from the logging policy's to that of the best four for the user's taste. `reinforce_ARM_greedy` is
that of its four likeliest items, which explore less, and so find fewer users' tastes. The
`_over_` figures are differences between arms, paired by seed.
"""

import sys
import time
from collections import defaultdict

import numpy as np

from benchmarks.agents import seeds_of, with_interval
from trimtab.data.episodes import World
from trimtab.learning.agents.agent import Lesson
from trimtab.learning.agents.course import VALIDATION, Plan
from trimtab.learning.agents.drawing import drawn_slates
from trimtab.learning.training import Training
from trimtab.simulation.slates.actors import Actor
from trimtab.simulation.slates.environment import (
    EnvironmentSettings,
    Offer,
    Response,
    SlateEnvironment,
)
from trimtab.simulation.slates.rollouts import rollouts

ITEMS, TASTES, SLOTS, STEPS = 200, 8, 4, 10
SHARED = {"discount": 0.0, "width": 16, "epochs": 8, "patience": 2}
ARMS = {
    "uncorrected": {"corrected": False, "k": SLOTS},
    "corrected": {"k": 1},
    "top_k": {"k": SLOTS},
}


class Tastes(SlateEnvironment):
    def __init__(self, seed):
        world = World(
            tuple(map(str, range(ITEMS))), np.zeros((ITEMS + 1, 0)), slots=SLOTS, recent=5
        )
        super().__init__(world, EnvironmentSettings(users=1_000))
        random = np.random.default_rng(seed)
        suits = random.integers(TASTES, size=ITEMS + 1) == np.arange(TASTES)[:, None]
        self.rates = random.beta(2, 2, ITEMS + 1) * np.where(suits, 0.9, 0.08)
        self.rates[:, 0] = 0
        self.fame = np.append(-np.inf, random.normal(0, 1.5, ITEMS))
        self.tastes = np.zeros(self.num_envs, int)

    def begin(self, rows):
        self.tastes[rows] = self.np_random.integers(TASTES, size=len(rows))

    def offer(self):
        nothing = np.zeros((self.num_envs, 0), np.float32)
        return Offer(nothing, nothing.astype(int), nothing[..., None][..., :0])

    def respond(self, slates):
        rates = self.rates[self.tastes[:, None], self.seen.shown(slates)]
        taken = self.np_random.random(rates.shape) < rates
        return Response(taken, 1.0 * taken, self.age + 1 == STEPS, {"rate": rates.mean(axis=1)})


class ByFame(Actor):
    def __init__(self, fame):
        self.fame = fame

    def act(self, seen, random=None):
        return drawn_slates(np.tile(self.fame, (len(seen.user), 1)), SLOTS, random)


def run(seed, quick):
    found = defaultdict(list)
    for each in seeds_of(seed, quick):
        place = Tastes(each)
        log = rollouts(place, ByFame(place.fame), 1_000 if quick else 3_000, each, explore=True)
        lesson = Lesson(*log.split(VALIDATION, each), training=Training(seed=each))
        usual, best = log.extras["rate"].mean(), np.sort(place.rates)[:, -SLOTS:].mean()
        for arm, own in ARMS.items():
            agent = Plan.of("reinforce", SHARED | own).taught(lesson)
            for name, draws in ((arm, True), (f"{arm}_greedy", False)):
                rate = rollouts(place, agent, 1_000, each + 1, draws).extras["rate"].mean()
                found[name].append((rate - usual) / (best - usual))
        latest = {name: round(float(values[-1]), 3) for name, values in found.items()}
        print(f"seed {each}: {latest}, {time.process_time():.0f} CPU-seconds", file=sys.stderr)
    for one, other in (("corrected", "uncorrected"), ("top_k", "corrected")):
        for end in ("", "_greedy"):
            found[f"{one}_over_{other}{end}"] = np.subtract(found[one + end], found[other + end])
    figures = {}
    for name, values in found.items():
        figures |= with_interval(f"reinforce_{name}", values)
    return figures
