"""One request through a policy's networks, with no batch built. The usual case only."""

import math
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.formula import Formula, Number
from trimtab.formula.machine import run
from trimtab.formula.program import Program
from trimtab.ranking.live_inputs import UNUSUAL, Inputs
from trimtab.ranking.network_inputs import summarise
from trimtab.ranking.networks import PolicyNetwork


class LiveNetwork:
    def __init__(self, network: PolicyNetwork, eligible: Formula | None) -> None:
        self._network, inputs = network, network.inputs
        formulas = [part.formula for part in inputs.parts]
        once = Program([Number(1), *(formulas[at] for at in inputs.plain)])
        each = Program([eligible or Number(1), *(formulas[at] for at in inputs.summarised)])
        self._once, self._each = Inputs(once.inputs, {}), Inputs(each.inputs, {})
        self._applies = (
            network.scope == "request"
            and all(part.labels is None for part in inputs.parts)
            and self._once.are_readable
            and self._each.are_readable
        )
        self._settings: tuple[np.ndarray, ...] = (
            *(part for p in (once, each) for part in (p.steps, p.constants, p.outputs)),
            inputs.kinds,
            np.array(inputs.plain + inputs.summarised),
        )

    def outputs(
        self,
        columns: Mapping[str, Any],
        constants: Mapping[str, Any],
        size: int,
        packed: dict[str, bytes],
    ) -> tuple[Mapping[str, float], bool] | None:
        """The outputs, and whether they are the fallbacks. None leaves it to `Policy.rank`."""
        if not self._applies:
            return None
        try:
            once = self._once.first(columns, constants)
            each = self._each.read(columns, constants, size, packed)
        except UNUSUAL:
            return None
        network, state = self._network, _state(once, each, size, *self._settings)
        if len(state) and math.isfinite(sum(found := network.run(state)[0].tolist())):
            return dict(zip(network.outputs, found, strict=True)), False
        return network.outputs, True


@numba.njit(cache=True)
def _state(
    once: bytes,
    each: bytes,
    size: int,
    once_steps: Ints,
    once_constants: Floats,
    once_outputs: Ints,
    steps: Ints,
    constants: Floats,
    outputs: Ints,
    kinds: Ints,
    places: Ints,
) -> np.ndarray:
    """One row of inputs, or none if any is missing. Each program's first output is a condition."""
    plain, rows = np.empty((len(once_outputs), 1)), np.empty((len(outputs), size))
    values = np.frombuffer(once, np.float64)
    run(once_steps, once_constants, values.reshape((len(values), 1)), once_outputs, plain)
    values = np.frombuffer(each, np.float64)
    run(steps, constants, values.reshape((len(values) // size, size)), outputs, rows)
    for row in range(size):
        if not abs(rows[0, row]) > 0:
            for at in range(1, len(rows)):
                rows[at, row] = np.nan
    summaries = summarise(rows[1:], np.array([0, size]), kinds)
    state, is_whole = np.empty((1, len(places)), np.float32), 1
    for at, place in enumerate(places):
        state[0, place] = (
            plain[at + 1, 0] if at + 1 < len(plain) else summaries[0, at + 1 - len(plain)]
        )
        is_whole &= np.isfinite(state[0, place])
    return state[:is_whole]
