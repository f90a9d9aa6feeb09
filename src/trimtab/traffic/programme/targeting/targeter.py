"""Keeps the personalised DQN's tables fresh for the programme's plans."""

from pathlib import Path

import numpy as np

from trimtab.arrays import Floats, Keys, Mask
from trimtab.errors import located
from trimtab.traffic.programme.preference import Likings
from trimtab.traffic.programme.targeting.behaviour import Behaviour
from trimtab.traffic.programme.targeting.model import Towers

_FRESH_FOR = 3_600.0


class Targeter:
    """Without a model it keeps nothing."""

    def __init__(self, folder: str | None) -> None:
        with located("boosts.dqn"):
            self._towers = Towers.load(Path(folder)) if folder else None
        self.behaviour, self._packed, self._made = Behaviour(), b"", -np.inf

    def shown(self, users: Keys, items: Keys, times: Floats, is_new: Mask, clicks: Floats) -> None:
        if self._towers:
            self.behaviour.shown(users, items, times, is_new, clicks)

    def clicked(self, users: Keys, items: Keys, times: Floats, is_new: Mask) -> None:
        if self._towers:
            self.behaviour.clicked(users, items, times, is_new)

    def packed(self, now: float, likings: Likings) -> bytes:
        if self._towers and now >= self._made + _FRESH_FOR:
            self._packed, self._made = self._towers.targets(self.behaviour, likings).to_bytes(), now
        return self._packed
