"""The one algorithm, for the marketplace and for live arms: what to serve, and what follows."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from trimtab.arrays import Floats
from trimtab.evaluation.experiments.boundary import ALPHA, any_look
from trimtab.figures import count
from trimtab.ranking.policy import Policy
from trimtab.tuning.evolution import strategy
from trimtab.tuning.evolution.knobs import Knobs
from trimtab.tuning.evolution.reading import CONTROL_ARM, GOAL, Reading
from trimtab.tuning.evolution.state import Belief, Ended, Evolution, Generation
from trimtab.tuning.goals import Goals
from trimtab.tuning.goals_file import EvolveSpec

_CONTROL_SHARE = 1 / 3
_LEAST_NEWS = 0.25
"""The weight of the latest generation in a belief. Slopes change as θ moves, so it never fades."""


@dataclass(frozen=True)
class Evolver:
    goals: Goals
    knobs: Knobs

    @property
    def settings(self) -> EvolveSpec:
        return self.goals.file.evolve

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(f"plus_{n}", f"minus_{n}") for n in range(1, self.settings.pairs + 1)]

    @property
    def arm_names(self) -> list[str]:
        return [name for pair in self.pairs for name in pair]

    def policy(self, state: Evolution) -> Policy:
        """The best so far, which after a stop-loss is the starting policy."""
        return self.knobs.start if state.status == "stopped" else self.knobs.policy(state.theta)

    def arms(self, state: Evolution) -> dict[str, tuple[float, Policy]]:
        """Each one's share of the users who take part, and its policy."""
        control = start = self.knobs.start
        if (baseline := self.goals.baseline) is not None:
            control = self.goals.networks.carried_by(Policy.of(baseline, start.page, start.seed))
        arms, share = {CONTROL_ARM: (_CONTROL_SHARE, control)}, 1 - _CONTROL_SHARE
        for pair, direction in zip(self.pairs, self._directions(state), strict=True):
            for name, sign in zip(pair, (1, -1), strict=True):
                theta = np.array(state.theta) + sign * self.settings.spread * direction
                policy = start if name in state.ended else self.knobs.policy(theta)
                arms[name] = share / len(self.arm_names), policy
        return arms

    def guarded(self, state: Evolution, reading: Reading, days: float) -> Evolution:
        """After the stop-loss, which may look as often as it likes."""
        settings, running = self.settings, [n for n in self.arm_names if n not in state.ended]
        checks, progress = len(reading.study.guards) + 1, max(days / settings.days, 0.01)

        def harm(arms: list[str], tries: int) -> str | None:
            return reading.harm(
                arms, settings.stop_loss, any_look(ALPHA / (checks * tries), progress)
            )

        if reason := harm(running, settings.generations):
            return self._stopped(state, f"its arms together {reason}")
        ended = dict(state.ended)
        for name in running:
            if reason := harm([name], len(self.arm_names)):
                ended[name] = Ended(reason, _values(reading, name))
        state = replace(state, ended=ended)
        for pair in self.pairs:
            if set(pair) <= set(ended):  # on both sides of θ, so θ itself is at fault
                return self._stopped(state, f"{' and '.join(pair)} both did harm")
        return state

    def lacking(self, state: Evolution, reading: Reading, days: float) -> str | None:
        """What the matured data still lacks for a step."""
        settings = self.settings
        fewest = min(reading.users.get(name, 0) for name in self.arm_names)
        if days < settings.days:
            return f"{days:.1f} of {settings.days:g} days have matured"
        if fewest < settings.users:
            return f"its smallest arm has {count(fewest)} of {count(settings.users)} users"
        return None if GOAL in _values(reading, self.arm_names[0]) else "the goal has no outcomes"

    def stepped(self, state: Evolution, reading: Reading) -> Evolution:
        settings, tried = self.settings, self._directions(state)
        rewards = {n: _values(reading, n) for n in self.arm_names}
        rewards |= {name: ended.rewards for name, ended in state.ended.items()}

        def slopes(key: str) -> Floats:
            sides = np.array([[rewards[n].get(key, np.nan) for n in pair] for pair in self.pairs])
            sides[np.isnan(sides).any(axis=1)] = 0
            return strategy.slopes(sides[:, :1], sides[:, 1:], tried, settings.spread)[0]

        # A pair's mean is the figure at θ, so one that lost an arm is left out if it can be.
        whole = [n for pair in self.pairs if not set(pair) & set(state.ended) for n in pair]
        whole = whole or [name for name in self.arm_names if name not in state.ended]
        centre, beliefs, spare = reading.rewards(whole), {}, []
        margin = 1.0 if self.goals.file.goal.margin is None else self.goals.file.goal.margin
        for guard in reading.study.guards:
            key = guard.title
            if np.isfinite(centre[key].value + centre[key].error):
                news = Belief(centre[key].value, centre[key].error ** 2, slopes(key).tolist())
                belief = beliefs[key] = _blended(state.beliefs.get(key), news, len(state.history))
                reserve = min(margin * belief.variance**0.5, max(reading.room(guard), 0))
                spare.append(belief.slack - reserve)
        guards = np.reshape([b.slopes for b in beliefs.values()], (-1, len(state.theta)))
        move = strategy.step(slopes(GOAL), guards, np.array(spare), settings.rate, settings.step)
        theta = np.clip(state.theta + move, -np.log(settings.reach), np.log(settings.reach))
        move = theta - state.theta
        users, changes = sum(reading.users.values()), reading.changes(whole)
        done = Generation(state.theta, move.tolist(), users, changes, [*state.ended], state.release)
        number = len(state.history) + 1
        is_last = number == settings.generations
        return replace(
            state,
            status="finished" if is_last else "running",
            verdict="The last generation is done. Confirm the policy in an experiment of its own."
            if is_last
            else f"Generation {number} is done, and generation {number + 1} has begun.",
            theta=theta.tolist(),
            history=[*state.history, done],
            ended={},
            beliefs={
                key: replace(belief, slack=belief.slack + float(move @ belief.slopes))
                for key, belief in beliefs.items()
            },
            deal=state.deal + 1,
            release=None,
        )

    def _directions(self, state: Evolution) -> Floats:
        size, generation = len(state.theta), len(state.history)
        return strategy.directions(self.settings.pairs, size, self.goals.seed, generation)

    def _stopped(self, state: Evolution, reason: str) -> Evolution:
        verdict = (
            f"The stop-loss ended the run in generation {len(state.history) + 1}: {reason}. The "
            "starting policy is restored."
        )
        return replace(state, status="stopped", verdict=verdict)


def _values(reading: Reading, arm: str) -> dict[str, float]:
    found = reading.rewards([arm]).items()
    return {key: float(own.value) for key, own in found if np.isfinite(own.value)}


def _blended(earlier: Belief | None, news: Belief, generations: int) -> Belief:
    if earlier is None:
        return news
    weight = max(1 / (generations + 1), _LEAST_NEWS)
    return Belief(
        (1 - weight) * earlier.slack + weight * news.slack,
        (1 - weight) ** 2 * earlier.variance + weight**2 * news.variance,
        ((1 - weight) * np.array(earlier.slopes) + weight * np.array(news.slopes)).tolist(),
    )
