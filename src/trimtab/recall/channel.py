"""The interface of a source of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import polars as pl

from trimtab.arrays import Ints, Mask
from trimtab.data.config import Section
from trimtab.data.shop import Catalogue, Shop
from trimtab.data.vectors import Matrix
from trimtab.errors import InputError
from trimtab.formula import Fields
from trimtab.recall.query import Query

MAX_CANDIDATES = 10_000
Tables = dict[str, pl.DataFrame]
Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_CANDIDATES)]
Quota = Annotated[int, msgspec.Meta(ge=0, le=MAX_CANDIDATES)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
NotNegative = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class ChannelSettings(Section, frozen=True):
    quota: Quota = 100
    """Places that are its own. At 0 it is built and measured, but not blended."""
    fill: bool = True
    """Whether it also takes the places that other channels leave."""

    def item_fields(self) -> Fields:
        """The attributes that building needs in the catalogue."""
        return Fields()


def _untaught(shop: Shop, settings: ChannelSettings) -> dict[str, Matrix]:
    raise InputError("this channel is a network, which `trimtab recall build` trains")


@dataclass(frozen=True)
class Materials:
    shop: Shop
    seed: int = 0
    learn: Callable[[Shop, Any], dict[str, Matrix]] = _untaught
    """Trains the network that some settings describe. PyTorch lives in a layer above."""
    built: Mapping[str, Tables] = field(default_factory=dict)
    """The channels that are listed before this one."""


class Channel(ABC):
    """`build` makes tables offline; they are saved as Parquet, and handed to the constructor."""

    Settings: ClassVar[type[ChannelSettings]] = ChannelSettings

    @classmethod
    @abstractmethod
    def build(cls, materials: Materials, settings: Any) -> Tables: ...

    @abstractmethod
    def __init__(self, tables: Tables, catalogue: Catalogue, settings: Any) -> None: ...

    @abstractmethod
    def find(self, query: Query, allowed: Mask, count: int) -> Ints:
        """At most `count` distinct allowed items, best first. Threads may call it at once.

        The blend drops the anchor and the query's exclusions, and asks for that many more.
        """

    def widened(self, catalogue: Catalogue) -> "Channel | None":
        """One for a catalogue that has newer items at its end, if those need no history."""
        return None


def stored_codes(column: pl.Series, count: int) -> Ints:
    """Checked once, since kernels index by them unchecked."""
    codes = np.array(column.to_numpy(), np.int32)
    if len(codes) and not 0 <= codes.min() <= codes.max() < count:
        raise InputError(f"the column '{column.name}' does not fit the catalogue")
    return codes


def list_starts(owners: Ints, count: int) -> Ints:
    """Where the rows of each of `count` owners start, in a table that is sorted by owner."""
    return np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
