"""Let an actor loose in an environment, and keep what happens as episodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trimtab.data.episodes import Episodes, Steps
from trimtab.data.episodes.episodes import offsets_of
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.simulation.slates.actors import Actor
from trimtab.simulation.slates.environment import SlateEnvironment

_Columns = dict[str, Any]


def rollouts(
    environment: SlateEnvironment, actor: Actor, count: int, seed: int, explore: bool = False
) -> Episodes:
    """`count` whole episodes. With `explore` the actor draws, and its propensities are kept."""
    random = np.random.default_rng([seed % 2**64, 1])
    users = np.random.default_rng([seed % 2**64, 0])  # the same for any actor
    moments = [
        moment
        for first in range(0, count, environment.num_envs)
        for moment in _played(
            environment, actor, range(first, count), int(users.integers(2**63)), random, explore
        )
    ]
    order = np.argsort(np.concatenate([moment["episode"] for moment in moments]), kind="stable")
    found = {n: np.concatenate([m.pop(n) for m in moments])[order] for n in list(moments[0])}
    offsets, offered = offsets_of(np.bincount(found.pop("episode"))), found.pop("offered")
    found["recent"] = found["recent"].astype(np.int32)
    found["rewards"] = found["rewards"].astype(np.float32)
    return Episodes(
        environment.world,
        offsets,
        users.integers(2**64, size=count, dtype=np.uint64),
        found.pop("ended")[offsets[1:] - 1],
        Steps(*(found.pop(name) for name in Steps._fields)),
        offsets_of(offered.sum(axis=1)),
        found.pop("items")[offered].astype(np.int32),
        found.pop("features")[offered],
        extras=found,
        is_simulated=True,
        is_chained=True,
    )


def _played(
    environment: SlateEnvironment,
    actor: Actor,
    episodes: range,
    seed: int,
    random: np.random.Generator,
    explore: bool,
) -> Iterator[_Columns]:
    """Only each row's first user counts: taking later ones too would favour short episodes."""
    environment.reset(seed=seed)
    live = np.arange(min(len(episodes), environment.num_envs))
    while len(live):
        seen = environment.seen.rows(live)
        slates = np.full((environment.num_envs, environment.world.slots), EMPTY_SLOT)
        slates[live] = actor.act(seen, random if explore else None)
        chances = actor.probabilities(seen, slates[live]) if explore else None
        _, _, ended, cut, infos = environment.step(slates)
        yield {
            "episode": episodes.start + live,
            "ended": ended[live],
            "propensity": np.full(slates[live].shape, np.nan) if chances is None else chances,
            **seen._asdict(),
            **{name: values[live] for name, values in infos.items()},
        }
        live = live[~(ended | cut)[live]]
