"""What the two towers see of users and items, kept by one code in training and in service."""

import numpy as np

from trimtab.arrays import Floats, Keys, Mask
from trimtab.data.vectors import Matrix
from trimtab.traffic.programme.keyed import Keyed

LENGTH, CLICK_FEATURES = 16, 4
"""Of a user's sequence of clicks, the latest first. Each has a 1, whether the item was new, and the
clicks that were predicted on other and on new items since the click before."""
USER_FEATURES = 3 + LENGTH * CLICK_FEATURES
ITEM_FEATURES = 2
_TRUST = 5.0


class Behaviour:
    def __init__(self) -> None:
        sequence = "clicks", np.float16, (LENGTH, CLICK_FEATURES)
        self.users = Keyed(sequence, ("passed", np.float32, 2))
        self.items = Keyed(("clicks", np.float32), ("expected", np.float32))

    def shown(self, users: Keys, items: Keys, times: Floats, is_new: Mask, clicks: Floats) -> None:
        """A value for each item on a page, with the clicks that are predicted there."""
        places = self.users.touch(users, times)
        np.add.at(self.users.records["passed"], (places, is_new.astype(np.intp)), clicks)
        places = self.items.touch(items[is_new], times[is_new])
        np.add.at(self.items.records["expected"], places, clicks[is_new])

    def clicked(self, users: Keys, items: Keys, times: Floats, is_new: Mask) -> None:
        places = self.items.touch(items[is_new], times[is_new])
        np.add.at(self.items.records["clicks"], places, 1)
        places = self.users.touch(users, times)
        order = np.lexsort((-times, places))
        owners, firsts, counts = np.unique(places[order], return_index=True, return_counts=True)
        records, steps = self.users.records, np.arange(LENGTH)
        fresh = np.ones((len(owners), LENGTH, CLICK_FEATURES), np.float16)
        fresh[:, :, 1] = is_new[order][np.minimum(firsts[:, None] + steps, len(order) - 1)]
        # Pages and clicks come in lots, so a lot's clicks share what was passed over.
        fresh[:, :, 2:] = np.log1p(records["passed"][owners] / counts[:, None])[:, None]
        before = (steps - counts[:, None])[:, :, None]
        older = np.take_along_axis(records["clicks"][owners], before.clip(0), axis=1)
        records["clicks"][owners] = np.where(before < 0, fresh, older)
        records["passed"][owners] = 0

    def of_users(self, users: Keys, likings: Floats) -> Matrix:
        records = self.users.of(users)
        clicks = records["clicks"].reshape(len(users), LENGTH * CLICK_FEATURES)
        parts = np.log(likings)[:, None], np.log1p(records["passed"]), clicks
        return np.hstack(parts, dtype=np.float32)

    def of_items(self, items: Keys) -> Matrix:
        """How much is known of each, and how it has done against its predictions."""
        records = self.items.of(items)
        ratios = (records["clicks"] + _TRUST) / (records["expected"] + _TRUST)
        return np.column_stack([np.log1p(records["expected"]) / 4, np.log(ratios)])
