"""One period's requests with their candidates, as the site's own systems see them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from trimtab.arrays import Floats, Ints, Keys, Labels, Mask
from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.data.columns import Columns
from trimtab.data.hashing import hash_labels
from trimtab.data.vectors import Vectors
from trimtab.errors import InputError, suggestion
from trimtab.formula import Formula, Text, column_names
from trimtab.ranking.policy import LOGGED_EXPOSURE
from trimtab.simulation.catalogue import EMBEDDING, Inventory
from trimtab.simulation.draws import Records
from trimtab.simulation.population import Population
from trimtab.simulation.rates import Rates
from trimtab.simulation.settings import SCENES
from trimtab.simulation.visits import no_requests

START = 1_767_571_200
"""The marketplace opens on Monday, 5 January 2026, at midnight UTC."""
SCENE_NAMES = np.array(SCENES, object)

Values = np.ndarray | Text


@dataclass(frozen=True)
class Ids:
    """Users, items and requests are known by their numbers."""

    labels: Labels
    keys: Keys

    @classmethod
    def of(cls, numbers: Iterable[int]) -> "Ids":
        labels = np.array(list(map(str, numbers)), object)
        return cls(labels, hash_labels(labels))


@dataclass(frozen=True)
class World:
    population: Population
    inventory: Inventory
    user_ids: Ids
    item_ids: Ids


@dataclass(frozen=True)
class Offer:
    """Request `r` has candidates `items[offsets[r]:offsets[r + 1]]`. Columns are made on demand,
    so read them before the marketplace moves on."""

    world: World
    requests: Records
    offsets: Ints
    items: Ints
    predicted: Rates
    is_new_category: Mask
    category_activity: np.ndarray
    drawn: Mapping[str, Floats] = field(default_factory=dict)
    """Per request, the weights of an exploration."""
    reserved: Mask | None = None
    """The candidates that recall had to give a place to."""

    @classmethod
    def empty(cls, world: World) -> "Offer":
        none, no_rates = np.zeros(0, int), Rates(*np.zeros((3, 0), np.float32))
        return cls(world, no_requests(), np.zeros(1, int), none, no_rates, none > 0, no_rates.click)

    @cached_property
    def request_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self.requests)), np.diff(self.offsets))

    def of_request(self) -> dict[str, Values]:
        """The logged columns that have one value a request."""
        requests, inventory = self.requests, self.world.inventory
        queries = len(inventory.query_names) // len(inventory.category_names)
        query = np.where(
            requests["query"] < 0, -1, requests["category"] * queries + requests["query"]
        )
        anchor_price = inventory.items["price"][requests["anchor"]]
        return {
            names.TIMESTAMP: START + requests["time"],
            names.SCENE: Text(requests["scene"], SCENE_NAMES),
            "query": Text(query + 1, np.append("", inventory.query_names).astype(object)),
            "anchor_price": np.where(requests["anchor"] < 0, np.nan, anchor_price),
            **self.drawn,
        }

    def of_row(self) -> dict[str, Callable[[], np.ndarray]]:
        """The logged columns that have one value a candidate."""
        items = self.world.inventory.items
        return {
            "pctr": lambda: self.predicted.click,
            "pcvr": lambda: self.predicted.order,
            "pdwell": lambda: self.predicted.dwell,
            "is_new_category": lambda: self.is_new_category,
            "category_activity": lambda: self.category_activity,
            "is_new": lambda: items["is_new"][self.items],
            names.PRICE: lambda: items["price"][self.items],
            "discount": lambda: items["discount"][self.items],
        }

    def batch(self, formulas: Iterable[Formula], vectors: Iterable[str] = ()) -> Batch:
        """With just the columns that these read, of the log or of the items and users tables."""
        wanted = {name: None for formula in formulas for name in column_names(formula)}
        world, users = self.world, self.requests["user"]
        request_ids = Ids.of(self.requests["id"].tolist())
        requests = Text(np.arange(len(users)), request_ids.labels)
        of_user: Mapping[str, Floats | Text] = {
            names.USER: Text(np.arange(len(world.user_ids.keys)), world.user_ids.labels),
            **world.population.columns,
        }
        of_request = {names.REQUEST: requests, **self.of_request()}
        of_row, of_item = self.of_row(), world.inventory.columns
        found: dict[str, Values | Vectors] = {names.ITEM: Text(self.items, world.item_ids.labels)}
        if self.reserved is not None:
            found[names.PROGRAMME_PLACE] = self.reserved.astype(float)
        for name in vectors:
            if name != EMBEDDING:
                raise InputError(f"the marketplace's embeddings are '{EMBEDDING}', not '{name}'")
            found[name] = world.inventory.embeddings[self.items]
        for name in wanted:
            if name in found:
                continue
            if name in of_row:
                found[name] = of_row[name]()
            elif name in of_request:
                found[name] = of_request[name][self.request_of_row]
            elif name in of_item:
                found[name] = of_item[name][self.items]
            elif name in of_user:
                found[name] = of_user[name][users][self.request_of_row]
            elif name == LOGGED_EXPOSURE:
                found[name] = np.ones(len(self.items))
            elif name == names.EARLIER_POSITION:  # every request is for a first page
                found[name] = np.full(len(self.items), np.nan)
            else:
                known = [*of_row, *of_request, *of_item, *of_user]
                raise InputError(
                    f"the marketplace has no column '{name}'. {suggestion(name, known)}"
                )
        keys = request_ids.keys, world.user_ids.keys[users], world.item_ids.keys
        return Batch(self.offsets, Columns.of(found), requests, *keys, np.ones(len(users)))
