import numpy as np

from trimtab.simulation.market import Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import RELATED
from trimtab.simulation.supplier import Supplied

SCENARIO = load_scenario("default", {"users": {"count": 100}, "periods_per_day": 1})


class Fixed:
    scene = RELATED

    def __init__(self, supplied):
        self.supply = lambda requests, available: supplied


def test_a_scene_shows_what_it_is_supplied_and_the_others_stay_as_they_were():
    own = Market(SCENARIO).step()
    first = np.argmax(own.offer.requests["scene"] == RELATED)
    offsets = own.offer.offsets[first:]
    same = Supplied(offsets - offsets[0], own.offer.items[offsets[0] :])
    assert Market(SCENARIO).step(supplier=Fixed(same)).clicks.tolist() == own.clicks.tolist()

    count = len(offsets) - 1
    items, chances = np.tile([5, 6], count), np.tile([0.1, 0.2], count)
    two = Market(SCENARIO).step(
        supplier=Fixed(Supplied(2 * np.arange(count + 1), items, chances, chances))
    )
    assert (two.pages[:first] == own.pages[:first]).all()
    assert (two.offer.items[two.pages[first:, :2]] == [6, 5]).all()
