"""What each user had last taken at a moment: one lookup for a log and for a live request."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Floats, Ints, Keys
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.hashing import hash_labels
from trimtab.formula import Formula, Text, column_names, evaluate

MOST_RECENT = 50
TAKING_TYPES = ("click", "order")
SENT_FEEDBACK = "coalesce(value, 1)"
"""Where the reward reads columns that a live event lacks."""
_OF_EVENTS = {names.TYPE, names.VALUE, *(k + end for k in TAKING_TYPES for end in ("", "_value"))}


class Taking(NamedTuple):
    """A live click or order."""

    time: float
    item: str
    type: str = TAKING_TYPES[0]
    value: float | None = None


def item_column(age: int) -> str:
    """The column with the ID of the user's latest item, at age 1, or of an earlier one."""
    return f"recent_item_{age}"


def ages_in(columns: Collection[str]) -> dict[str, int]:
    found = {name: re.fullmatch(r"recent_item_([1-9]\d?)", name) for name in columns}
    return {name: int(age[1]) for name, age in found.items() if age and int(age[1]) <= MOST_RECENT}


def latest_before(
    users: Ints, times: Floats, ties: Keys, askers: Ints, asked: Floats, count: int
) -> Ints:
    """`[asker, age]`: the rows of their takings from strictly earlier, newest first, then -1."""
    order, moments = np.lexsort((ties, times, users)), np.unique(np.append(times, asked))

    def keys(users: Ints, times: Floats) -> Ints:
        return users.astype(np.int64) * len(moments) + np.searchsorted(moments, times)

    stops = np.searchsorted(keys(users, times)[order], keys(askers, asked)).astype(np.int32)
    places = np.subtract.outer(stops, np.arange(1, count + 1, dtype=np.int32))
    places[places < np.searchsorted(users[order], askers)[:, None]] = -1
    return np.append(order, -1).astype(np.int32)[places]


def tie_keys(items: Text, types: Text) -> Keys:
    """They order what was taken at one instant, however it was stored or sent."""
    return hash_labels(items.labels)[items.codes] + (types.map("order".__eq__) > 0)


def type_columns(types: Text, values: Floats, kinds: Collection[str]) -> dict[str, Floats]:
    """As beside candidates, each type is a column: `order` is 1, and `order_value` its value."""
    flags = {kind: types.map(kind.__eq__) for kind in kinds}
    return flags | {f"{kind}_value": np.where(flag, values, 0) for kind, flag in flags.items()}


def live_feedback(reward: Formula) -> str:
    """The formula by which a server tells what an event earned."""
    return str(reward) if _OF_EVENTS.issuperset(column_names(reward)) else SENT_FEEDBACK


def feedback_of(takings: Sequence[Taking], formula: Formula) -> Floats:
    types = Text.of(taking.type for taking in takings)
    values = np.array([taking.value for taking in takings], float)
    flags = type_columns(types, values, TAKING_TYPES)
    events = Columns.of({names.TYPE: types, names.VALUE: values}).with_numbers(flags)
    return np.nan_to_num(evaluate(formula, events), posinf=0, neginf=0)
