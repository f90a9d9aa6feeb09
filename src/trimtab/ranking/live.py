"""One request through the kernels of `Policy.rank` in a single call, with no batch built.

It takes the usual case only. For anything else, bad input included, it gives None, and the caller
goes through `Policy.rank`, which knows every case and explains what is wrong.
"""

from codecs import utf_32_le_encode
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from trimtab.arrays import Floats, Ints, Keys
from trimtab.data.hashing import Purpose, combine, fraction, hash_lines, salt
from trimtab.data.vectors import Vectors
from trimtab.formula import Number
from trimtab.formula.machine import run
from trimtab.formula.program import Program
from trimtab.ranking.boosts import admit, shift
from trimtab.ranking.filling import leaders_for
from trimtab.ranking.kernels import _fill
from trimtab.ranking.live_inputs import UNUSUAL, Inputs
from trimtab.ranking.live_rules import LiveRules
from trimtab.ranking.policy import Policy


class LiveRanker:
    def __init__(self, policy: Policy) -> None:
        page = policy.page
        self._rules = rules = None if page.orders_by_score else LiveRules(page)
        extra = rules.formulas if rules else []
        program = Program([policy.eligible or Number(1), *policy.sums, *extra])
        self._inputs = Inputs(program.inputs, rules.labels if rules else {})
        self._applies = policy.shift_limit is None and self._inputs.are_readable
        salts = [salt(policy.seed, purpose) for purpose in (Purpose.TIES, Purpose.MIXTURE)]
        self._exposure = page.exposure_at(np.arange(1, page.slots + 1))
        self._settings = (
            *(program.steps, program.constants, program.outputs, policy.thresholds),
            *(np.array(salts, np.uint64), leaders_for(page) if rules else page.slots),
        )

    def rank(
        self,
        request_id: str,
        item_lines: str,
        size: int,
        columns: Mapping[str, Any],
        constants: Mapping[str, Any],
        vectors: Mapping[str, Vectors],
        boosts: Floats | None = None,
        packed: dict[str, bytes] | None = None,
    ) -> tuple[list[int], list[float]] | None:
        """The page's rows and their scores. Columns have `size` cells, and each item a line.

        `boosts` has a row for each part of `Boosts`, and `packed` the columns read for them.
        """
        if not self._applies or (self._rules and not self._rules.applies(columns, vectors)):
            return None
        try:
            lines = utf_32_le_encode(f"{request_id}\n{item_lines}\n")[0]
            inputs = self._inputs.read(columns, constants, size, {} if packed is None else packed)
        except UNUSUAL:
            return None
        boosting = None if boosts is None else (boosts, self._exposure)
        if self._rules:
            ranked = _for_rules(lines, inputs, size, boosting, *self._settings)
            return self._rules.fill(*ranked, vectors)
        rows, scores = _page(lines, inputs, size, boosting, *self._settings)
        return (rows.tolist(), scores.tolist()) if len(rows) else None

    def scored(
        self,
        request_id: str,
        item_lines: str,
        size: int,
        columns: Mapping[str, Any],
        constants: Mapping[str, Any],
        packed: dict[str, bytes],
    ) -> tuple[Ints, Floats] | None:
        """The rows that may take a slot, and their scores."""
        if not self._applies:
            return None
        try:
            lines = utf_32_le_encode(f"{request_id}\n{item_lines}\n")[0]
            inputs = self._inputs.read(columns, constants, size, packed)
        except UNUSUAL:
            return None
        rows, scores, *_ = _for_rules(lines, inputs, size, None, *self._settings)
        return (rows, scores) if len(rows) else None


@numba.njit(cache=True)
def _page(*request: Any) -> tuple[Ints, Floats]:
    """The best rows, and their scores."""
    rows, scores, _, best, _, _, _ = _ranked(*request)
    page_scores = np.empty(len(best))
    for slot, entry in enumerate(best):
        best[slot], page_scores[slot] = rows[entry], scores[entry]
    return best, page_scores


@numba.njit(cache=True)
def _for_rules(*request: Any) -> tuple[Ints, Floats, Floats, Ints, Keys, Floats]:
    """As `LiveRules.fill` takes them."""
    rows, scores, boosted, best, tie_key, keys, extra = _ranked(*request)
    ties, values = np.empty(len(rows), np.uint64), np.empty((len(rows), len(extra)))
    for entry, row in enumerate(rows):
        ties[entry] = combine(tie_key, keys[row])
        for formula in range(len(extra)):
            values[entry, formula] = extra[formula, row]
    return rows, scores, boosted, best, ties, values


@numba.njit(cache=True)
def _ranked(
    lines: bytes,
    inputs: bytes,
    size: int,
    boosting: tuple[Floats, Floats] | None,
    steps: Ints,
    constants: Floats,
    outputs: Ints,
    thresholds: Floats,
    salts: Keys,
    slots: int,
) -> tuple[Ints, Floats, Floats, Ints, np.uint64, Keys, Floats]:
    """The placeable rows, their scores plain and boosted, the best, and what rules need besides.

    `lines` has the request's ID and then the items'. No rows means an unusual case.
    """
    keys, results = np.empty(size + 1, np.uint64), np.empty((len(outputs), size))
    is_usual = hash_lines(np.frombuffer(lines, np.uint32), keys) and not _repeat(keys[1:])
    values = np.frombuffer(inputs, np.float64)
    run(steps, constants, values.reshape((len(values) // size, size)), outputs, results)
    variant, draw = 1, fraction(combine(keys[0], salts[1]))
    for threshold in thresholds:
        variant += draw >= threshold
    rows, scores, count = np.empty(size, np.int32), results[variant], 0
    for row in range(size):
        if abs(results[0, row]) > 0:
            is_usual &= np.isfinite(scores[row])
            rows[count], scores[count] = row, scores[row]
            count += 1
    count *= is_usual
    best, tie_key = np.arange(min(slots, count)), combine(keys[0], salts[0])
    offsets, page_offsets = np.array([0, count]), np.array([0, len(best)])
    rows, scores, tie_keys = rows[:count], scores[:count], np.full(1, tie_key)
    boosted = scores
    if boosting is not None:
        boosted = _boosted(scores, boosting[0], boosting[1], offsets, tie_keys, rows, keys[1:])
    _fill(boosted, offsets, page_offsets, best, tie_keys, rows, keys[1:])
    return rows, scores, boosted, best, tie_key, keys[1:], results[len(thresholds) + 2 :]


@numba.njit(cache=True)
def _boosted(
    scores: Floats,
    boosts: Floats,
    exposure: Floats,
    offsets: Ints,
    tie_keys: Keys,
    rows: Ints,
    keys: Keys,
) -> Floats:
    """As `Boosts.applied`, for the placeable rows."""
    boosted, parts = np.empty(len(rows)), np.empty((3, len(rows)))
    for entry, row in enumerate(rows):
        boosted[entry] = scores[entry] + boosts[0, row]
        for part in range(3):
            parts[part, entry] = boosts[part + 1, row]
    admit(boosted, parts[0], exposure, offsets, tie_keys, rows, keys)
    shift(boosted, parts[1], parts[2], offsets, tie_keys, rows, keys)
    return boosted


@numba.njit(cache=True)
def _repeat(keys: Keys) -> bool:
    places = np.zeros(4 * len(keys), np.uint64)
    for key in keys:
        place = ((key >> np.uint64(32)) * np.uint64(len(places))) >> np.uint64(32)
        while places[place]:
            if places[place] == key:
                return True
            place = place + np.uint64(1) if place + np.uint64(1) < len(places) else np.uint64(0)
        places[place] = key
    return False
