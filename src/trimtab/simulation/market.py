"""The marketplace: it steps through periods, and ranks each one's requests with any policies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy.special import logit

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.batch import Batch
from trimtab.errors import located
from trimtab.formula import Formula
from trimtab.ranking.boosts import Boosts
from trimtab.ranking.page import Page, Pages
from trimtab.ranking.policy import Policy
from trimtab.simulation import draws
from trimtab.simulation.catalogue import Inventory
from trimtab.simulation.drawn_weights import as_logged, draw_weights, explores
from trimtab.simulation.draws import Records, mix, stream, unit
from trimtab.simulation.offer import Ids, Offer, World
from trimtab.simulation.population import Population
from trimtab.simulation.rates import Rates, rates
from trimtab.simulation.recall import recall
from trimtab.simulation.response import respond
from trimtab.simulation.settings import DAY, SCENES, Scenario, as_record
from trimtab.simulation.supplier import Substitution, Supplier
from trimtab.simulation.visits import follow_up_searches, plan_day


@dataclass(frozen=True)
class Arm:
    """A policy per scene. The scenario's own policy ranks the scenes that are left out."""

    name: str = "today"
    policies: Mapping[str, Policy] = field(default_factory=dict)
    share: float = 1.0


TODAY = (Arm(),)
Reserver = Callable[[Records, Ints, Ints, Mask], tuple[Ints, Ints]]
"""Where no supplier is given: from the requests, their offsets and candidates, and the items that
are available, to pairs of a request and a further candidate."""


class Booster(Protocol):
    def formulas(self, policy: Policy) -> list[Formula]:
        """What it reads, beside the policy's own."""

    def boosts(self, policy: Policy, batch: Batch, requests: slice) -> Boosts | None:
        """For the batch of one scene and arm, which holds these of the period's requests."""


@dataclass(frozen=True)
class Period:
    """All that happened in one step. `truth`, and orders yet to come, are not for policies."""

    end: float
    """Seconds since the marketplace opened."""
    offer: Offer
    truth: Rates
    pages: Ints
    """[request, slot]: rows of the offer, and -1 in an empty slot."""
    shuffled: Mask
    """Per request."""
    propensities: Floats
    """[request, slot]: the chance of that item there, before the coin for shuffling was tossed."""
    clicks: Records


class Market:
    def __init__(self, scenario: Scenario, seed: int = 0) -> None:
        self.scenario, self.seed = scenario, seed
        self.shuffled = scenario.logging.shuffled
        self.world = World(
            Population(scenario, seed),
            Inventory(scenario, seed),
            Ids.of(range(scenario.users.count)),
            Ids.of(range(scenario.item_count)),
        )
        self.today = {}
        for name, scene in zip(SCENES, scenario.scenes, strict=True):
            with located(f"{name}.policy"):
                self.today[name] = Policy.of(scene.policy, Page(scene.slots))
        self.check(Arm("today", self.today))
        self._periods = self._requests = 0
        self._waiting: list[Records] = []

    def fork(self) -> "Market":
        """A copy that goes on from here with the same random numbers."""
        ids = self.world.user_ids, self.world.item_ids
        return deepcopy(self, {id(shared): shared for shared in ids})

    def check(self, arm: Arm) -> None:
        """Refuse a policy that reads a column which the marketplace lacks, before any long run."""
        offer = self._with_weights(Offer.empty(self.world))
        for policy in arm.policies.values():
            with located(f"policy {arm.name}"):
                offer.batch(policy.formulas, policy.page.vectors)

    @property
    def now(self) -> float:
        """Seconds since the marketplace opened."""
        return self._periods * DAY / self.scenario.periods_per_day

    def arms_of_users(self, arms: Sequence[Arm]) -> Ints:
        """By a hash of the user, so the same in every period."""
        marks = np.cumsum([arm.share for arm in arms])
        luck = unit(self.world.user_ids.keys, stream(self.seed, "arms").integers(2**63))
        return np.searchsorted(marks[:-1] / marks[-1], luck, side="right")

    def run(self, days: int, arms: Sequence[Arm] = TODAY) -> Iterator[Period]:
        for _ in range(days * self.scenario.periods_per_day):
            yield self.step(arms)

    def step(
        self,
        arms: Sequence[Arm] = TODAY,
        booster: Booster | None = None,
        supplier: Supplier | None = None,
        reserver: Reserver | None = None,
    ) -> Period:
        """Serve one period. Features are as they stood at its start, like a store that lags."""
        scenario, people, inventory = self.scenario, self.world.population, self.world.inventory
        day, period = divmod(self._periods, scenario.periods_per_day)
        if period == 0:
            self._shelves = inventory.start_day(day)
            self._waiting.append(plan_day(scenario, self.seed, day, people.start_day(day)))
        self._periods += 1
        end = self.now
        requests = self._requests_before(end, arms)

        wanted = np.array([scene.candidates for scene in scenario.scenes])
        sources = people.category_marks, scenario.catalogue.queries, self._shelves, inventory.items
        offsets, items = recall(requests, wanted, *sources)
        available, reserved = (inventory.launch_day <= day) & (inventory.items["stock"] > 0), None
        if supplier:
            outside = Substitution(supplier, requests, offsets, items, available)
            offsets, items = outside.offsets, outside.items
        elif reserver:
            added = reserver(requests, offsets, items, available)
            offsets, items, reserved = _appended(offsets, items, *added)
        behaviour = as_record(scenario.behaviour)
        state = people.users, people.tastes
        truth, predicted, is_new_category, activity = rates(
            *(requests, offsets, items, *state, people.styles, inventory.items, inventory.styles),
            logit([(scene.click_rate, scene.order_rate) for scene in scenario.scenes]),
            behaviour,
            as_record(scenario.predictions),
        )
        if supplier:
            outside.predict(predicted)
        offer = Offer(self.world, requests, offsets, items, predicted, is_new_category, activity)
        offer = self._with_weights(replace(offer, reserved=reserved))
        pages, shuffled, propensities = self._explore(offer, self._rank(offer, arms, booster))
        if offer.drawn:
            offer = self._with_logged_weights(offer, arms, shuffled)
        catalogue = as_record(scenario.catalogue)
        clicks = respond(
            requests, pages, items, truth, *state, inventory.items, behaviour, catalogue
        )

        if scenario.search.share:
            causes = clicks[clicks["leads_to_search"]]
            clicked = items[causes["row"]]
            categories = inventory.items["category"][clicked]
            searches = follow_up_searches(requests[causes["request"]], clicked, categories, end)
            self._waiting.append(searches)
        return Period(end, offer, truth, pages, shuffled, propensities, clicks)

    def _with_weights(self, offer: Offer) -> Offer:
        ranges = self.scenario.logging.weights
        return replace(offer, drawn=draw_weights(ranges, offer.requests["key"], self.seed))

    def _with_logged_weights(self, offer: Offer, arms: Sequence[Arm], shuffled: Mask) -> Offer:
        ranges, requests = self.scenario.logging.weights, offer.requests
        reads = np.array(
            [[explores(a.policies.get(s, self.today[s]), ranges) for a in arms] for s in SCENES]
        )
        used = reads[requests["scene"], requests["arm"]] & ~shuffled
        return replace(offer, drawn=as_logged(ranges, offer.drawn, used))

    def _requests_before(self, end: float, arms: Sequence[Arm]) -> Records:
        """Numbered in order of time, and then gathered by scene and arm."""
        waiting = np.concatenate(self._waiting, dtype=self._waiting[0].dtype)
        due = waiting["time"] < end
        requests, self._waiting = waiting.compress(due), [waiting.compress(~due)]
        requests = requests.take(np.lexsort((requests["key"], requests["time"])))
        requests["id"] = self._requests + np.arange(len(requests))
        self._requests += len(requests)
        requests["arm"] = self.arms_of_users(arms)[requests["user"]] if arms[1:] else 0
        return requests.take(np.lexsort((requests["arm"], requests["scene"])))

    def _rank(self, offer: Offer, arms: Sequence[Arm], booster: Booster | None) -> Ints:
        requests, scenes = offer.requests, self.scenario.scenes
        cells = [
            (f"{arm.name}, {name}", arm.policies.get(name, self.today[name]), scene.slots)
            for name, scene in zip(SCENES, scenes, strict=True)
            for arm in arms
        ]
        formulas = [formula for _, policy, _ in cells for formula in policy.formulas]
        if booster:
            formulas += [formula for _, policy, _ in cells for formula in booster.formulas(policy)]
        batch = offer.batch(formulas, {n for _, policy, _ in cells for n in policy.page.vectors})
        cuts = np.searchsorted(
            requests["scene"] * len(arms) + requests["arm"], range(len(cells) + 1)
        )
        pages = np.full((len(requests), max(scene.slots for scene in scenes)), -1)
        for (place, policy, slots), (start, stop) in zip(cells, pairwise(cuts), strict=True):
            if start < stop:
                part = batch.span(start, stop)
                boosts = booster.boosts(policy, part, slice(start, stop)) if booster else None
                with located(f"policy {place}"):
                    ranked = policy.rank(part, boosts).pages
                _lay_out(ranked, offer.offsets[start], pages[start:stop, :slots])
        return pages

    def _explore(self, offer: Offer, pages: Ints) -> tuple[Ints, Mask, Floats]:
        """Fill the pages of some requests with candidates taken at random, in random order."""
        keys = mix(offer.requests["key"], draws.SHUFFLE)
        shuffled = unit(keys, draws.SLOT) < self.shuffled
        sizes = np.diff(offer.offsets)
        served = pages.copy()
        if (chosen := np.flatnonzero(shuffled)).size:
            slots = np.array([scene.slots for scene in self.scenario.scenes])
            room = np.minimum(sizes, slots[offer.requests["scene"]])[chosen, None]
            places = np.arange(max(sizes.max(), pages.shape[1]))
            lots = unit(mix(keys[chosen, None], draws.STEP), places) + (
                places >= sizes[chosen, None]
            )
            order = offer.offsets[chosen, None] + np.argsort(lots, axis=1)
            served[chosen] = np.where(places < room, order, -1)[:, : pages.shape[1]]
        by_chance = self.shuffled / np.maximum(sizes, 1)[:, None]
        return served, shuffled, by_chance + (1 - self.shuffled) * (served == pages)


def _appended(offsets: Ints, items: Ints, owners: Ints, added: Ints) -> tuple[Ints, Ints, Mask]:
    order = np.argsort(owners, kind="stable")
    ends = offsets[owners[order] + 1]
    more = np.bincount(owners + 1, minlength=len(offsets)).cumsum()
    is_added = np.insert(np.zeros(len(items), bool), ends, True)
    return offsets + more, np.insert(items, ends, added[order]), is_added


def _lay_out(ranked: Pages, first_row: int, pages: Ints) -> None:
    """A policy with more slots than the scene has loses its last ones."""
    fits = ranked.positions <= pages.shape[1]
    pages[ranked.requests[fits], ranked.positions[fits] - 1] = first_row + ranked.rows[fits]
