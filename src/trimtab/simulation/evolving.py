"""Generations of an evolution, served to the marketplace's users a day at a time."""

import math
from collections.abc import Iterator

import msgspec
import polars as pl

from trimtab import progress
from trimtab.data import names
from trimtab.data.spec import DataSpec
from trimtab.errors import InputError
from trimtab.simulation.draws import stream
from trimtab.simulation.market import Arm, Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import Scenario
from trimtab.simulation.tables import Tables
from trimtab.tuning.evolution.evolver import Evolver
from trimtab.tuning.evolution.reading import Reading, read_arms
from trimtab.tuning.evolution.state import Evolution

_PATIENCE = 7
"""Days that a generation may run beyond its own, to gather its users."""


def evolve_in_market(
    evolver: Evolver, state: Evolution, scenario: Scenario, scene: str
) -> Iterator[Evolution]:
    """The state after each generation. All users take part, and outcomes are known at once.

    Each generation opens the same marketplace afresh, with other visits and arms, so a run that is
    resumed goes on exactly as it would have.
    """
    settings = evolver.settings
    most_days = math.ceil(settings.days) + _PATIENCE
    world = load_scenario(scenario, {"days": most_days, "logging": {"matured": True}})
    with progress.step("Evolving", settings.generations - len(state.history)) as advance:
        while state.status == "running":
            market = Market(world, evolver.goals.seed)
            market.seed = int(stream(market.seed, f"generation {state.deal}").integers(2**31))
            state = _generation(evolver, state, market, scene)
            advance()
            yield state


def _generation(evolver: Evolver, state: Evolution, market: Market, scene: str) -> Evolution:
    rows: list[pl.DataFrame] = []
    events: list[pl.DataFrame] = []
    for day in range(1, market.scenario.days + 1):
        arms = [Arm(n, {scene: own}, share) for n, (share, own) in evolver.arms(state).items()]
        tables = Tables(market, arms)
        for period in market.run(1, arms):
            rows.append(tables.candidates(period).drop_nulls(names.POSITION))
            events.append(tables.events(period))
        reading = _read(evolver, pl.concat(rows), pl.concat(events), tables)
        state = evolver.guarded(state, reading, day)
        if state.status != "running":
            return state
        if not (lacking := evolver.lacking(state, reading, day)):
            return evolver.stepped(state, reading)
    raise InputError(
        f"after {market.scenario.days} days of a generation, {lacking}. Give the marketplace more "
        "users, or lower evolve.users or evolve.pairs."
    )


def _read(evolver: Evolver, rows: pl.DataFrame, events: pl.DataFrame, tables: Tables) -> Reading:
    data: DataSpec = msgspec.structs.replace(evolver.goals.data, columns={}, explode=[])
    data = data.overridden(
        candidates=rows, events=events, items=tables.items(), users=tables.users()
    )
    return read_arms(evolver.goals, data, names.ARM, "none")
