"""What a log says of a policy's mean return, and whether it says enough."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.config import Section
from trimtab.data.episodes import Episodes
from trimtab.data.episodes.world import NO_ITEM
from trimtab.evaluation.clusters import Clusters
from trimtab.evaluation.episodes.classification import opc, soft_opc, td_error
from trimtab.evaluation.episodes.fitted_q import fitted_q
from trimtab.evaluation.episodes.importance import importance_sampled
from trimtab.evaluation.estimate import Estimate
from trimtab.evaluation.offpolicy.diagnostics import FEWEST_EFFECTIVE, STRICT_LEVEL
from trimtab.evaluation.replay import MOST_UNKNOWN

_FEWEST_OF_A_KIND = 10
_FEWEST_STEPS = 500
_MOST_EXTRAPOLATED = 0.1
"""A model may speak for a few choices that the log lacks. Sampling may not."""


class Question(Section, frozen=True):
    """The mean return of an episode, over its first `horizon` steps."""

    discount: Annotated[float, Meta(gt=0, le=1)] = 1.0
    horizon: Annotated[int, Meta(ge=1)] | None = None
    drawn: bool = False
    """Of the policy that draws its slates, in place of the one that shows its best."""
    success: float | None = None
    """The return that an episode must exceed to count as a success."""

    def counted(self, episodes: Episodes) -> tuple[Ints, Ints, Ints]:
        """The steps within the horizon, their numbers in their episodes, and how many each has."""
        ages = np.arange(len(episodes.episode)) - episodes.offsets[episodes.episode]
        steps = np.flatnonzero(ages < (self.horizon or np.inf))
        return steps, ages[steps], np.bincount(episodes.episode[steps])

    def returns(self, episodes: Episodes) -> Floats:
        steps, ages, _ = self.counted(episodes)
        rewards = self.discount**ages * episodes.reward[steps]
        return np.bincount(episodes.episode[steps], rewards).astype(float)

    def mean_return(self, episodes: Episodes) -> Estimate:
        return Clusters(episodes.users).mean(self.returns(episodes), np.ones(len(episodes)))


@dataclass(frozen=True)
class Choices:
    """What a policy makes of the counted steps."""

    chances: Floats | None
    """That it shows the logged slate. None if it draws by chances that it cannot tell."""
    items: Ints
    logged_features: Floats
    chosen_features: Floats
    logged_values: Floats | None
    chosen_values: Floats | None


@dataclass(frozen=True)
class Finding:
    estimate: Estimate | None
    """None where there is not enough data."""
    evidence: str
    effective_size: float | None = None
    problem: str = ""


def estimates(log: Episodes, choices: Choices, question: Question) -> dict[str, Finding]:
    steps, _, lengths = question.counted(log)
    given = log.reward[steps], lengths, Clusters(log.users), question.discount
    observed = "simulated" if log.is_simulated else "observed"
    propensities = log.slate_propensity[steps]
    if choices.chances is None or not (propensities > 0).all():
        why = "the log's propensities are of single slots, and its pages have several"
        if np.isnan(log.steps.propensity[steps]).any():
            why = "the log lacks propensities"
        elif choices.chances is None:
            why = "the agent does not tell its chances"
        lacking = Finding(None, observed, problem=why)
        found = {"weighted": lacking, "per_decision": lacking}
    else:
        sampled = importance_sampled(choices.chances / propensities, *given)
        low, high = sampled.mean_weight.interval(STRICT_LEVEL)
        why = _too_few(sampled.effective_size, FEWEST_EFFECTIVE, "episodes")
        if not why and (high < 1 - MOST_UNKNOWN or low > 1 + MOST_UNKNOWN):
            why = (
                f"the weights average {sampled.mean_weight.value:.3g}, not 1: the log never tries "
                "some of its slates, or the propensities are wrong"
            )
        found = {
            name: Finding(None if why else estimate, observed, sampled.effective_size, why)
            for name, estimate in [
                ("weighted", sampled.weighted),
                ("per_decision", sampled.per_decision),
            ]
        }
    fitted = fitted_q(choices.logged_features, choices.chosen_features, *given)
    untried = ~np.isin(choices.items[choices.items != NO_ITEM], log.shown[steps])
    why = _too_few(len(log), FEWEST_EFFECTIVE, "episodes")
    why = why or ("the fit diverges" if np.isnan(fitted.value.value) else "")
    why = why or _too_few(fitted.effective_size, _FEWEST_STEPS, "steps")
    if fitted.unlike > _MOST_EXTRAPOLATED and not why:
        why = f"{fitted.unlike:.0%} of its choices are unlike any in the log"
    if untried.mean() > _MOST_EXTRAPOLATED:
        why = f"{untried.mean():.0%} of what it shows are items that the log never showed"
    estimate = None if why else fitted.value
    return found | {"fitted_q": Finding(estimate, "predicted", fitted.effective_size, why)}


def scores(
    log: Episodes, choices: Choices, question: Question, discount: float
) -> dict[str, float]:
    """Of the Q-function, if there is one. `discount` is the one that it was trained with."""
    if choices.logged_values is None or choices.chosen_values is None:
        return {}
    values, (steps, _, lengths) = choices.logged_values, question.counted(log)
    found = {}
    if question.horizon is None:  # Q looks past any horizon
        best, rewards = choices.chosen_values, log.reward[steps]
        found["td_error"] = td_error(values, best, rewards, lengths, discount, log.ended)
    succeeded = successes(log, question)
    if min(succeeded.sum(), (~succeeded).sum()) >= _FEWEST_OF_A_KIND:
        given = values, lengths, succeeded
        found = {"opc": opc(*given), "soft_opc": soft_opc(*given)} | found
    return found


def successes(log: Episodes, question: Question) -> Mask:
    return question.returns(log) > success_above(log, question)


def success_above(log: Episodes, question: Question) -> float:
    """By default the median return, or the next lower one where none exceeds that."""
    if question.success is not None:
        return question.success
    returns = question.returns(log)
    beaten = returns[returns < returns.max()]
    return float(min(np.median(returns), beaten.max(initial=returns.min())))


def _too_few(effective: float, fewest: int, unit: str) -> str:
    if effective >= fewest:
        return ""
    return f"the effective size is {effective:,.0f} {unit}, and {fewest} are needed"
