"""The settings of `trimtab pareto`."""

import re
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from trimtab.arrays import Floats
from trimtab.data.config import Section
from trimtab.data.spec import DataSpec
from trimtab.errors import InputError, located, suggestion
from trimtab.formula import fields
from trimtab.ranking.page import Page

MAX_OBJECTIVES = 6
MAX_LIST_LENGTH = 20
_Share = Annotated[float, Meta(ge=0, le=1)]
_Rate = Annotated[float, Meta(gt=0, le=1)]


class Data(DataSpec, frozen=True):
    split: Literal["user", "time"] = "time"
    """Held-out users are all unknown to the model, which leaves little to personalise."""


class Features(Section, frozen=True):
    numbers: Annotated[list[str], Meta(max_length=256)] = []
    labels: Annotated[list[str], Meta(max_length=32)] = []
    user: str | None = None
    category: str | None = None
    known_before: list[str] = []


class Balance(Section, frozen=True):
    """Where the weights between the objectives come from."""

    method: Literal["fixed", "mgda", "pe-ltr", "paperec"] = "paperec"
    weights: dict[str, Annotated[float, Meta(ge=0, le=1e12)]] = {}
    floors: dict[str, _Share] = {}
    discount: Annotated[float, Meta(ge=0, lt=1)] = 0.3


class Model(Section, frozen=True):
    width: Annotated[int, Meta(ge=2, le=512)] = 32
    heads: Annotated[int, Meta(ge=1, le=32)] = 4
    list_length: Annotated[int, Meta(ge=2, le=MAX_LIST_LENGTH)] = 10

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")


class Schedule(Section, frozen=True):
    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 20
    patience: Annotated[int, Meta(ge=1)] = 2
    batch_rows: Annotated[int, Meta(ge=16, le=16_384)] = 512
    learning_rate: _Rate = 0.003
    delay: str | None = None


class Report(Section, frozen=True):
    """Columns to break the weights down by."""

    users: list[str] = []
    content: list[str] = []


class Settings(Section, frozen=True):
    objectives: Annotated[dict[str, str], Meta(min_length=2, max_length=MAX_OBJECTIVES)]
    data: Data = Data()
    page: Page = Page()
    features: Features = Features()
    balance: Balance = Balance()
    model: Model = Model()
    training: Schedule = Schedule()
    report: Report = Report()

    @property
    def weights(self) -> Floats:
        """The fixed weights, which add up to 1. They are even unless stated."""
        stated = self.balance.weights or dict.fromkeys(self.objectives, 1.0)
        return self._in_order(stated) / sum(stated.values())

    @property
    def floors(self) -> Floats:
        return self._in_order(self.balance.floors)

    def _in_order(self, values: dict[str, float]) -> Floats:
        return np.array([values.get(name, 0.0) for name in self.objectives])

    def check(self) -> None:
        for name, source in self.objectives.items():
            if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
                raise InputError(f"objectives: '{name}' must be a plain name, such as clicks")
            formula = self.data.formula(source, f"objectives.{name}")
            with located(f"objectives.{name}"):
                fields([formula])  # refuses text in place of numbers
        if both := [name for name in self.features.numbers if name in self.features.labels]:
            raise InputError(f"features: '{both[0]}' is listed under both numbers and labels")
        if not self.data.holdout:
            raise InputError("data.holdout: must be above 0, as the policy is judged on it")
        self._check_balance()

    def _check_balance(self) -> None:
        balance = self.balance
        for key, methods in {"weights": ["fixed"], "floors": ["pe-ltr", "paperec"]}.items():
            for name in getattr(balance, key):
                if name not in self.objectives:
                    advice = suggestion(name, self.objectives)
                    raise InputError(f"balance.{key}: there is no objective '{name}'. {advice}")
                if balance.method not in methods:
                    raise InputError(
                        f"balance.{key}: these are for the method {' or '.join(methods)}, and the "
                        f"method is {balance.method}"
                    )
        if balance.weights and not any(balance.weights.values()):
            raise InputError("balance.weights: at least one must be above 0")
        if self.floors.sum() > 1 + 1e-9:
            raise InputError(f"balance.floors: they add up to {self.floors.sum():g}, above 1")
        if balance.method == "pe-ltr" and not balance.floors:
            raise InputError(
                "balance.floors: pe-ltr needs a least weight for some objective, as in floors = "
                f"{{ {next(iter(self.objectives))} = 0.3 }}. Without any it is mgda."
            )
