"""A fixed description of a step and a slate, for fitted Q evaluation."""

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM

_CODE_WIDTH = 24
_MOST_PLAIN = 160
_MIXTURES = 96


class Describer:
    """The user, the recent items, the step's number and the slate; and random mixtures of them."""

    def __init__(self, world: World, seed: int) -> None:
        self._world, self._seed = world, seed
        marks = np.random.default_rng([seed, 0]).normal(size=(world.codes, _CODE_WIDTH))
        self._marks = np.eye(world.codes) if world.codes <= _CODE_WIDTH else marks
        self._marks[NO_ITEM] = 0

    def plain(self, seen: Observation, slates: Ints, ages: Ints) -> Floats:
        shown, filled = seen.shown(slates), slates != EMPTY_SLOT
        traits = self._world.traits[shown]
        if self._world.candidates:
            traits = np.take_along_axis(seen.features, np.maximum(slates, 0)[..., None], 1)
        attention = filled / np.log2(np.arange(slates.shape[1]) + 2)
        slate = np.einsum("us,usf->uf", attention, np.dstack([traits, self._marks[shown]]))
        fading = 0.8 ** np.arange(seen.recent.shape[1])
        past = np.einsum("a,uaf->uf", fading, self._marks[seen.recent])
        columns = [seen.user, slate, past, seen.feedback @ fading, ages, np.log1p(ages)]
        return np.column_stack(columns).astype(np.float32)

    def expanded(self, plain: Floats, like: Floats) -> Floats:
        """Scaled as the logged rows, `like`, are."""
        random, width = np.random.default_rng([self._seed, 1]), plain.shape[1]
        spread = like.std(axis=0)
        scaled = (plain - like.mean(axis=0)) / np.where(spread > 1e-6, spread, 1)
        mixing = (random.normal(size=(width, _MIXTURES + _MOST_PLAIN)) / width**0.5).astype("f4")
        mixed = scaled @ mixing[:, :_MIXTURES] + random.normal(size=_MIXTURES).astype("f4")
        linear = scaled if width <= _MOST_PLAIN else scaled @ mixing[:, _MIXTURES:]
        return np.hstack([np.ones_like(scaled[:, :1]), linear, np.maximum(mixed, 0)])
