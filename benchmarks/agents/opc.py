"""Whether OPC ranks Q-functions as their true returns do, from a log alone.

The task is a visit of six steps that ends in an order or does not. Each step shows one of five
items. An item that does not suit the user may end the visit; one of good quality builds the trust
that an order needs. The log shows items at random. Thirty networks learn from it by Q-learning,
with settings, amounts of data and lengths drawn at random, and none is discarded. They are
scored on a second log, and played for the truth.

- `opc_spearman`, `soft_opc_spearman`: the rank correlation with the true returns, as a mean over
  five such sets of thirty. `td_error_spearman`: that of minus the TD error.
- `opc_regret`: the best true return, less that of the network with the highest OPC.
"""

import sys

import numpy as np
import torch
from scipy.special import expit
from scipy.stats import spearmanr

from trimtab.data.episodes import World
from trimtab.evaluation.episodes.classification import opc, soft_opc, td_error
from trimtab.learning.devices import repeatable
from trimtab.learning.layers import mlp
from trimtab.simulation.slates.actors import Actor, RandomActor
from trimtab.simulation.slates.environment import (
    EnvironmentSettings,
    Offer,
    Response,
    SlateEnvironment,
)
from trimtab.simulation.slates.rollouts import rollouts

FUNCTIONS, STEPS, CANDIDATES, STYLES, EPISODES = 30, 6, 5, 3, 4_000


class Visit(SlateEnvironment):
    def __init__(self):
        styles = tuple(f"style_{style}" for style in range(STYLES))
        traits = np.zeros((2, STYLES + 1), np.float32)
        world = World(
            ("item",), traits, (*styles, "trust", "step"), (*styles, "quality"), CANDIDATES, 1, 1
        )
        super().__init__(world, EnvironmentSettings(users=EPISODES))
        self.tastes, self.trust = np.zeros((EPISODES, STYLES)), np.zeros(EPISODES)

    def begin(self, rows):
        self.tastes[rows], self.trust[rows] = self.np_random.normal(size=(len(rows), STYLES)), 0

    def offer(self):
        user = np.column_stack([self.tastes, self.trust, self.age / STEPS]).astype(np.float32)
        features = self.np_random.normal(size=(EPISODES, CANDIDATES, STYLES + 1))
        return Offer(user, np.ones((EPISODES, CANDIDATES), int), features.astype(np.float32))

    def respond(self, slates):
        shown = self.seen.features[np.arange(EPISODES), slates[:, 0]]
        fit = (shown[:, :STYLES] * self.tastes).sum(axis=1)
        stays = self.np_random.random(EPISODES) < expit(4 + 2 * fit)
        self.trust += shown[:, STYLES] / 2
        is_over = self.age + 1 == STEPS
        ordered = stays & is_over & (self.trust > 0.5)
        return Response(stays[:, None], 1.0 * ordered[:, None], is_over | ~stays)


class QLearner(Actor):
    def __init__(self, log, random):
        width, depth = random.choice([8, 16, 32, 64]), random.integers(1, 3)
        rate, updates, episodes = np.exp(
            random.uniform(*np.log([(3e-4, 30, 200), (1e-2, 1500, 4e3)]))
        )
        self.discount = float(random.choice([0.8, 0.9, 1.0]))
        self.network = mlp([2 * STYLES + 3, *[width] * depth, 1])
        optimiser = torch.optim.Adam(self.network.parameters(), rate, fused=True)
        log = log.keep(np.arange(len(log)) < episodes)
        steps, following, ends = log.transitions()
        inputs = _inputs(log.observe(steps))
        taken, rewards = inputs[steps, log.steps.slate[:, 0]], torch.tensor(log.reward).float()
        for update in range(int(updates)):
            if update % 50 == 0:
                with torch.no_grad():
                    best = self.network(inputs).amax(dim=(1, 2))[following]
                    targets = rewards + self.discount * best * torch.tensor(~ends)
            rows = torch.from_numpy(random.integers(len(steps), size=128))
            optimiser.zero_grad()
            (self.network(taken[rows])[:, 0] - targets[rows]).square().mean().backward()
            optimiser.step()

    def worth(self, seen):
        with torch.no_grad():
            return self.network(_inputs(seen))[..., 0].numpy()

    def act(self, seen, random=None):
        return self.worth(seen).argmax(axis=1)[:, None]


def _inputs(seen):
    users = np.repeat(seen.user[:, None], CANDIDATES, axis=1)
    return torch.from_numpy(np.dstack([users, seen.features]))


def run(seed, quick):
    sets = [one_set(10 * seed + at) for at in range(1 if quick else 5)]
    return {name: float(np.mean([found[name] for found in sets])) for name in sets[0]}


def one_set(seed):
    visit, random, rows = Visit(), np.random.default_rng(seed), []
    learnt, held_out = (
        rollouts(visit, RandomActor(visit.world), EPISODES, 3 * seed + at, explore=True)
        for at in range(2)
    )
    steps = np.arange(len(held_out.reward))
    seen, lengths, succeeded = held_out.observe(steps), held_out.lengths, held_out.totals > 0
    for _ in range(FUNCTIONS):
        with repeatable(int(random.integers(2**32))):
            learner = QLearner(learnt, random)
            worth = learner.worth(seen)
            truth = rollouts(visit, learner, EPISODES, 3 * seed + 2).totals.mean()
        values = worth[steps, held_out.steps.slate[:, 0]]
        error = td_error(values, worth.max(axis=1), held_out.reward, lengths, learner.discount)
        scores = opc(values, lengths, succeeded), soft_opc(values, lengths, succeeded)
        rows.append((truth, *scores, -error))
    truths, *columns = np.array(rows).T
    names = "opc", "soft_opc", "td_error"
    found = {f"{n}_spearman": spearmanr(truths, c)[0] for n, c in zip(names, columns, strict=True)}
    found["opc_regret"] = truths.max() - truths[columns[0].argmax()]
    found = {name: float(value) for name, value in found.items()}
    print(f"OPC, returns of {truths.min():.2f} to {truths.max():.2f}: {found}", file=sys.stderr)
    return found
