"""The options of `trimtab first-orders`."""

from typing import Annotated, Literal

from msgspec import Meta

from trimtab.data.config import Section
from trimtab.data.times import parse_duration
from trimtab.errors import InputError, located

Method = Literal["adjusted", "randomised"]


class Settings(Section, frozen=True):
    new: str = "is_new_category"
    expected: str = "pctr * pcvr"
    category: str = "category"
    order: str = "order"
    horizon: str = "14d"
    gap: str = "1h"
    as_of: str | None = None
    features: Annotated[list[str], Meta(max_length=100)] = []
    method: Method | None = None
    seed: Annotated[int, Meta(ge=0)] = 0

    def span(self) -> tuple[float, float]:
        """Seconds after a page at which later orders begin to count, and at which they stop."""
        with located("--gap"):
            gap = parse_duration(self.gap)
        with located("--horizon"):
            if (horizon := parse_duration(self.horizon)) <= 2 * gap:
                raise InputError(f"{self.horizon} must be over twice the gap of {self.gap}")
        return gap, horizon
