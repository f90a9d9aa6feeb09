"""The programme's terms and its latest plan, as the store holds them."""

from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from trimtab.state.store import Store

if TYPE_CHECKING:
    from trimtab.traffic.programme.settings import Settings


class Posted(Struct, frozen=True):
    """What one step tells the workers."""

    time: float = 0.0
    next_step: float = 0.0
    expires: float = 0.0
    """Nothing counts the budget while control is away, so the plan is not used after this."""
    terms: int = 0
    directives: int = 0
    """The marks of those that the step knew."""
    problem: str | None = None
    plan: bytes | None = None
    figures: dict[str, dict[str, float]] = {}
    """For Prometheus: of each gauge, the value by label."""

    @classmethod
    def latest(cls, store: Store) -> "Posted":
        content = store.programme.plan()
        return cls() if content is None else msgspec.msgpack.decode(content, type=cls)

    def is_due(self, now: float, terms: int, directives: int) -> bool:
        return now >= self.next_step or (terms, directives) != (self.terms, self.directives)


class Edit(Struct, frozen=True):
    """What undoing a change of the terms needs."""

    before: bytes | None
    version: str
    """After the edit."""


def settings_of(store: Store) -> "Settings | None":
    content = store.programme.terms()[1]
    return None if content is None else opened(content)


@lru_cache(maxsize=2)
def opened(content: bytes) -> "Settings":
    from trimtab.traffic.programme.settings import Settings

    return msgspec.json.decode(content, type=Settings)
