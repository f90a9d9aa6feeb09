"""Judge an agent on a held-out log, or in an environment that it cannot have exploited."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Episodes, Observation
from trimtab.errors import InputError
from trimtab.evaluation.episodes import study
from trimtab.evaluation.episodes.features import Describer
from trimtab.evaluation.episodes.study import Choices, Finding, Question
from trimtab.learning.agents.agent import Agent
from trimtab.learning.agents.baselines import Random
from trimtab.learning.agents.course import Course
from trimtab.learning.devices import repeatable
from trimtab.simulation.slates.environment import SlateEnvironment
from trimtab.simulation.slates.rollouts import rollouts

EPISODES = 1_000
WATCHED = 256
MOST_EPISODES = 100_000
MOST_STEPS = 200_000
_MOST_SCORES = 2**24
"""At once, where an agent may score the whole catalogue for each step."""
_ANOTHER_STREAM = 7_919_000_000
"""Keeps the users who judge apart from those of the log and of training, at any seed."""


@dataclass(frozen=True)
class Judgement:
    returns: dict[str, Finding]
    """By method, the most trusted first."""
    scores: dict[str, float]


@dataclass(frozen=True)
class Judge:
    question: Question
    log: Episodes | None
    environment: SlateEnvironment | None
    episodes: int
    seed: int
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, course: Course, question: Question, episodes: int, seed: int) -> "Judge":
        if not 2 <= episodes <= MOST_EPISODES:
            raise InputError(f"--episodes: give 2 to {MOST_EPISODES:,}")
        log, environment, notes = course.held_out, course.environment, list(course.notes)
        has_log = course.file.data.candidates is not None or course.file.data.events is not None
        if has_log and not len(log):
            raise InputError(f"{course.name}: data.holdout: it leaves no user to judge on")
        if environment and has_log and not environment.replays_log:
            environment = None
            notes.append(
                "The environment is a learned simulator, whose flaws an agent can exploit, so it "
                "judges nothing: the figures are from the held-out log."
            )
        elif environment and has_log:
            environment = type(environment).of(environment.settings, log)
            notes.append("The environment that judges is made from the held-out users.")
        if len(log.reward) > MOST_STEPS:
            log = log.split(MOST_STEPS / len(log.reward), seed + 1)[1]
            notes.append(f"The estimates use a random {len(log):,} of the held-out episodes.")
        if cut := int((~log.ended).sum()):
            notes.append(f"{cut:,} held-out episodes are cut short, and count as far as they go.")
        return cls(question, log if len(log) else None, environment, episodes, seed, notes)

    def judged(self, agent: Agent) -> Judgement:
        """Every agent meets the same users, so their estimates are paired."""
        returns, scores = {}, {}
        drawn = self.question.drawn or isinstance(agent, Random)
        with repeatable(self.seed), torch.no_grad():
            if self.environment:
                seed = self.seed + _ANOTHER_STREAM
                played = rollouts(self.environment, agent, self.episodes, seed, drawn)
                returns["environment"] = Finding(self.question.mean_return(played), "simulated")
            if self.log:
                choices = self._choices(agent, self.log, drawn)
                returns |= study.estimates(self.log, choices, self.question)
                scores = study.scores(self.log, choices, self.question, agent.settings.discount)
        return Judgement(returns, scores)

    def watched(self, agent: Agent) -> float:
        """Its return in the environment for now, from a few of the users who will judge it."""
        assert self.environment
        count, seed = min(self.episodes, WATCHED), self.seed + _ANOTHER_STREAM
        with repeatable(self.seed), torch.no_grad():
            played = rollouts(self.environment, agent, count, seed, self.question.drawn)
        return float(self.question.returns(played).mean())

    def _choices(self, agent: Agent, log: Episodes, drawn: bool) -> Choices:
        steps, ages, _ = self.question.counted(log)
        describer, random = Describer(log.world, self.seed), np.random.default_rng(self.seed)
        size = np.clip(_MOST_SCORES // (64 * log.world.candidates or log.world.codes), 1, 4_096)

        def of(part: slice) -> Choices:
            seen, logged = log.observe(steps[part]), log.steps.slate[steps[part]]
            chosen = agent.act(seen, random if drawn else None)
            return Choices(
                _chances(agent, seen, logged, chosen, drawn),
                seen.shown(chosen),
                *(describer.plain(seen, slates, ages[part]) for slates in (logged, chosen)),
                *(agent.values(seen, slates) for slates in (logged, chosen)),
            )

        parts = [vars(of(slice(at, at + size))).values() for at in range(0, len(steps), size)]
        columns: list[Any] = [
            None if own[0] is None else np.concatenate(own) for own in zip(*parts, strict=True)
        ]
        whole = Choices(*columns)
        return replace(
            whole,
            logged_features=describer.expanded(whole.logged_features, whole.logged_features),
            chosen_features=describer.expanded(whole.chosen_features, whole.logged_features),
        )


def _chances(
    agent: Agent, seen: Observation, logged: Ints, chosen: Ints, drawn: bool
) -> Floats | None:
    """A logged slate that is shorter than the agent's is compared as far as it goes."""
    if drawn:
        chances = agent.probabilities(seen, logged)
        return None if chances is None else chances.astype(float).prod(axis=1)
    return ((chosen == logged) | (logged < 0)).all(axis=1).astype(float)
