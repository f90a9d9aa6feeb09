"""The sections of a training file."""

from typing import Annotated, Literal

import msgspec

from trimtab.data.config import Section

_Width = Annotated[int, msgspec.Meta(ge=1, le=4_096)]
_Segments = msgspec.Meta(max_length=20)


class Target(Section, frozen=True):
    outcome: str
    given: str | None = None
    early: str | None = None
    """The first of two windows, such as "1d". The second ends with `[data] window`."""
    negatives: Annotated[float, msgspec.Meta(ge=1e-6, le=1)] = 1.0
    """The share of the rows with an outcome of 0 that the log has kept."""


class Features(Section, frozen=True):
    """The `[features]` section. An empty `user` or `category` means that there is none."""

    numbers: list[str] = []
    labels: list[str] = []
    user: str | None = None
    category: str | None = None
    familiar: str | None = None
    known_before: list[str] = []
    carry: list[str] = []
    history: bool | None = None
    """Whether predictors read the counts and rates of what was shown. Unset is true."""

    @property
    def texts(self) -> list[str]:
        return [*self.labels, *filter(None, (self.user, self.category))]


class Training(Section, frozen=True):
    """The `[training]` section."""

    warmup: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.3
    folds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 4
    trees: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 500
    delay: str | None = None
    predictor: Literal["lightgbm", "neural"] = "lightgbm"
    upweight: Annotated[dict[str, Annotated[float, msgspec.Meta(gt=0, le=1_000)]], _Segments] = {}
    """A condition on the features → how many times its rows count."""
    segments: Annotated[list[str], _Segments] = []
    """Formulas by whose values the error is reported."""


class NetworkSpec(Section, frozen=True):
    """The `[network]` section."""

    embedding: Annotated[int, msgspec.Meta(ge=2, le=256)] = 16
    bottom: Annotated[tuple[_Width, ...], msgspec.Meta(min_length=1, max_length=8)] = (128, 64)
    tower: Annotated[tuple[_Width, ...], msgspec.Meta(max_length=8)] = (32,)
    batch: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1_024
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.003
    epochs: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 30
    patience: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 2
