"""Places in the marketplace's recall, for the items that a plan names."""

from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Ints, Mask
from trimtab.simulation.draws import Records
from trimtab.simulation.offer import World
from trimtab.simulation.settings import FEED, SCENES
from trimtab.traffic.programme.places import Reserved, drawn


@dataclass(frozen=True)
class Reserving:
    """A search or a related list is about its category. A feed is about that of its first
    candidate, which the site's recall drew by the user's interests."""

    world: World
    reserved: Reserved

    def __call__(
        self, requests: Records, offsets: Ints, items: Ints, available: Mask
    ) -> tuple[Ints, Ints]:
        """The requests and the items to add to them: none that they have, nor their anchor."""
        plan, categories = self.reserved, self.world.inventory.items["category"]
        listed = np.array([int(place.item_id) for place in plan.items], np.int64)
        shares, sizes = np.array([place.share for place in plan.items]), np.diff(offsets)
        scenes = [SCENES.index(scene) for scene in plan.scenes or SCENES]
        asking = np.flatnonzero(np.isin(requests["scene"], scenes) & (sizes > 0))
        is_feed, firsts = requests["scene"][asking] == FEED, items[offsets[asking]]
        topics = np.where(is_feed, categories[firsts], requests["category"][asking])
        found = [np.zeros((2, 0), np.int64)]
        for category in np.unique(categories[listed]):
            own, theirs = (categories[listed] == category) & available[listed], topics == category
            keys = requests["key"][asking[theirs]], self.world.item_ids.keys[listed[own]]
            owners, chosen = drawn(*keys, shares[own], plan.places)
            found.append(np.array([asking[theirs][owners], listed[own][chosen]]))
        owners, added = np.hstack(found)
        had = np.repeat(np.arange(len(requests)), sizes) * len(categories) + items
        is_new = ~np.isin(owners * len(categories) + added, had[np.isin(items, listed)])
        is_new &= added != requests["anchor"][owners]
        return owners[is_new], added[is_new]
