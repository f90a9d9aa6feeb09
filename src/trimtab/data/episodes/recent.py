"""What each user had last taken at a moment: one lookup for a log and for a live request."""

from typing import NamedTuple

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.vectors import Matrix


def item_column(age: int) -> str:
    """The column with the ID of the user's latest item, at age 1, or of an earlier one."""
    return f"recent_item_{age}"


def feedback_column(age: int) -> str:
    return f"recent_feedback_{age}"


class Takings(NamedTuple):
    """A row for each time that a user took an item, in any order."""

    users: Ints
    times: Floats
    items: Ints
    feedback: Floats

    def before(self, users: Ints, times: Floats, count: int) -> tuple[Ints, Matrix]:
        """The latest items and their feedback from strictly earlier, newest first, then zeros."""
        order = np.lexsort((self.items, self.times, self.users))
        moments = np.unique(np.append(self.times, times))

        def keys(users: Ints, times: Floats) -> Ints:
            return users.astype(np.int64) * len(moments) + np.searchsorted(moments, times)

        stops = np.searchsorted(keys(self.users, self.times)[order], keys(users, times))
        starts = np.searchsorted(self.users[order], users)
        items, feedback = (np.zeros((len(users), count), kind) for kind in (np.int32, np.float32))
        for age in range(count):
            known = stops - age > starts
            rows = order[stops[known] - age - 1]
            items[known, age], feedback[known, age] = self.items[rows], self.feedback[rows]
        return items, feedback
