"""The interface of a slate environment: Gymnasium's `VectorEnv`, with a user in each row."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import gymnasium
import msgspec
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.config import Section
from trimtab.data.episodes import Episodes, Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM
from trimtab.data.vectors import Matrix

_LARGEST = float(np.finfo(np.float32).max)


class EnvironmentSettings(Section, frozen=True):
    users: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 256
    """Simulated at once."""
    longest: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 1_000
    """Steps, after which an episode is cut short."""
    logged: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1_000
    """Episodes that stand in for a log, where there is none."""


class Offer(NamedTuple):
    """As in an `Observation`. Padding has the code `NO_ITEM`, and comes last."""

    user: Matrix
    items: Ints
    features: Matrix


class Response(NamedTuple):
    taken: Mask
    rewards: Floats
    """Both `[user, slot]`. A reward that no item earned may stand in any slot."""
    ended: Mask
    extras: dict[str, Floats] = {}
    """A value a user, for reports."""
    feedback: Floats | None = None
    """What an agent is told in place of the rewards, if those are not in the log's units."""


class SlateEnvironment(VectorEnv, ABC):
    """A subclass draws from `np_random` alone. A user who leaves is replaced in the same step."""

    Settings: ClassVar[type[EnvironmentSettings]] = EnvironmentSettings
    replays_log: ClassVar[bool] = False
    """It answers as a log's users did. Any other that is made from a log is never the judge."""
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    @classmethod
    def of(cls, settings: Any, log: Episodes | None) -> "SlateEnvironment":
        """From `[environment]`. One made from the log overrides this, and keeps its world."""
        return cls(settings)  # type: ignore[call-arg]

    def __init__(self, world: World, settings: EnvironmentSettings) -> None:
        self.world, self.settings, self.num_envs = world, settings, settings.users
        self.single_observation_space = _observations(world)
        self.single_action_space = spaces.MultiDiscrete(
            [world.candidates or world.codes] * world.slots
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @abstractmethod
    def begin(self, rows: Ints) -> None:
        """Put new users in these rows."""

    @abstractmethod
    def offer(self) -> Offer:
        """Draw every user's next candidates."""

    @abstractmethod
    def respond(self, slates: Ints) -> Response:
        """To slates for `self.seen`. A repeat, or padding, comes as `EMPTY_SLOT`."""

    def logging_actor(self) -> Any:
        """Who made the stand-in for a log. None shows slates at random."""
        return None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self.age = np.zeros(self.num_envs, int)
        self.begin(np.arange(self.num_envs))
        nothing = np.zeros((self.num_envs, self.world.recent), np.int64)
        return self._look(nothing, nothing.astype(np.float32)), {}

    def step(self, actions: Ints) -> tuple[dict[str, Any], Floats, Mask, Mask, dict[str, Any]]:
        """The infos are the `slate` as it was shown, `taken`, `rewards` and the extras."""
        slates = self._valid(np.asarray(actions, np.int64))
        taken, rewards, ended, extras, told = self.respond(slates)
        told = rewards if told is None else told
        recent, feedback = self.seen.recent.copy(), self.seen.feedback.copy()
        for items, took, reward in zip(self.seen.shown(slates).T, taken.T, told.T, strict=True):
            for past, latest in ((recent, items), (feedback, reward)):
                past[took, 1:], past[took, 0] = past[took, :-1], latest[took]
        self.age += 1
        cut = ~ended & (self.age >= self.settings.longest)
        if len(over := np.flatnonzero(ended | cut)):
            self.age[over], recent[over], feedback[over] = 0, NO_ITEM, 0
            self.begin(over)
        infos = {"slate": slates, "taken": taken, "rewards": rewards, **extras}
        return self._look(recent, feedback), rewards.sum(axis=1), ended, cut, infos

    def _look(self, recent: Ints, feedback: Matrix) -> dict[str, Any]:
        user, items, features = self.offer()
        self.seen = Observation(user, recent, feedback, items, features, items != NO_ITEM)
        return self.seen._asdict()

    def _valid(self, slates: Ints) -> Ints:
        choices = self.world.candidates or self.world.codes
        if slates.shape != (self.num_envs, self.world.slots) or (slates >= choices).any():
            raise ValueError(f"every user needs {self.world.slots} slots, each below {choices}")
        slates = np.maximum(slates, EMPTY_SLOT)
        is_void = self.seen.shown(slates) == NO_ITEM
        for slot in range(1, self.world.slots):
            is_void[:, slot] |= (slates[:, :slot] == slates[:, slot, None]).any(axis=1)
        return np.where(is_void, EMPTY_SLOT, slates)


class OneUser(gymnasium.Env):
    """An environment of `users = 1` as a plain one, for outside agents and Gymnasium's checker."""

    def __init__(self, environment: SlateEnvironment) -> None:
        if environment.num_envs != 1:
            raise ValueError("the environment must have users = 1")
        self._many = environment
        self.observation_space = environment.single_observation_space
        self.action_space = environment.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._many.np_random = self.np_random
        return _first(self._many.reset()[0]), {}

    def step(self, action: Ints) -> Any:
        seen, reward, ended, cut, infos = self._many.step(np.asarray(action)[None])
        return _first(seen), float(reward[0]), bool(ended[0]), bool(cut[0]), _first(infos)


def _first(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: values[0].copy() for name, values in columns.items()}


def _observations(world: World) -> spaces.Dict:
    def numbers(*shape: int) -> spaces.Box:
        return spaces.Box(-_LARGEST, _LARGEST, shape)

    def codes(count: int) -> spaces.Box:
        return spaces.Box(0, world.codes - 1, (count,), np.int64)

    return spaces.Dict(
        Observation(
            numbers(len(world.user_features)),
            codes(world.recent),
            numbers(world.recent),
            codes(world.candidates),
            numbers(world.candidates, len(world.item_features)),
            spaces.Box(0, 1, (world.candidates,), np.bool_),
        )._asdict()
    )
