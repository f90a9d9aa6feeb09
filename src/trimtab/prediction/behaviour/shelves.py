"""What a model knows of items: their codes and categories, and each category's range of prices."""

import zlib
from collections.abc import Callable
from itertools import repeat

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.data import names
from trimtab.data.shop import Catalogue
from trimtab.formula import Text
from trimtab.prediction.scopes import categories_in

Listed = Callable[[str], tuple[str, float]]
"""An item's category and price by today's items table: empty and NaN where it does not say."""
_RUNGS, _MOST_WHOLE = 100, 8


def unlisted(item: str) -> tuple[str, float]:
    return "", np.nan


class Shelves:
    """Codes count from 1. Category 0 is none, or one that the catalogue lacks."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._items = {item: code + 1 for item, code in catalogue.code_of.items()}
        mains = sorted(set(map(_main, catalogue.category.labels)) - {""})
        self._categories = {name: code for code, name in enumerate(["", *mains])}
        self._last: tuple[object, Ints] = None, np.empty(0, np.int64)
        self._categories_of_items = np.r_[0, self.categories(catalogue.category)]
        self._whole: dict[int, tuple[object, Ints]] = {}
        """The codes of whole catalogues' labels, of which request after request names a few."""
        self._prices = np.r_[np.nan, catalogue.price]
        self.ladders, self.rungs = _ladders(self._categories_of_items, self._prices)
        """Category c's prices, thinned and ascending, are `rungs[slice(*ladders[c])]`."""

    @property
    def sizes(self) -> tuple[int, int]:
        """How many item codes and category codes there are, with 0."""
        return len(self._items) + 1, len(self.ladders)

    def items(self, ids: Text) -> Ints:
        """An item that the catalogue lacks gets a negative code of its own, and no item 0."""
        if known := self._whole.get(id(ids.labels)):
            return known[1][ids.codes]
        labels = ids.labels.tolist()
        codes = np.fromiter(map(self._items.get, labels, repeat(0)), np.int64, len(labels))
        if not codes.all():
            for place in np.flatnonzero(codes == 0):
                codes[place] = -checksum(labels[place])
        if len(labels) > len(ids):
            latest = list(self._whole.items())[-_MOST_WHOLE:]
            self._whole = dict(latest) | {id(ids.labels): (ids.labels, codes)}
        return codes[ids.codes]

    def categories(self, labels: Text) -> Ints:
        last, known = self._last, self._categories
        if last[0] is not labels.labels:  # recalled candidates bring the same ones every time
            codes = [known.get(own) or known.get(_main(own), 0) for own in labels.labels.tolist()]
            last = self._last = labels.labels, np.array(codes, np.int64)
        return last[1][labels.codes]

    def described(self, ids: Text, listed: Listed) -> tuple[Ints, Ints, Floats]:
        """Codes, categories and prices. Only items that are newer than the model are looked up."""
        items = self.items(ids)
        known = np.maximum(items, 0)
        categories, prices = self._categories_of_items[known], self._prices[known]
        if len(new := np.flatnonzero(items < 0)):
            labels, prices[new] = zip(*map(listed, ids[new].strings()), strict=True)
            categories[new] = self.categories(Text.of(labels))
        return items, categories, prices

    def anchor(self, item: str, listed: Listed) -> tuple[int, float]:
        """Its category, -1 if unknown, and its price, for which today's table comes first."""
        if not item:
            return -1, np.nan
        (label, price), code = listed(item), self._items.get(item)
        if code is None:
            return self._categories.get(_main(label)) or -1, price
        return self._categories_of_items[code], price if price > 0 else self._prices[code]


def checksum(label: str) -> int:
    """A number for a label that is the same in every process. 0 for the empty one."""
    return zlib.crc32(label.encode(errors="replace"))


def _main(label: str) -> str:
    return next(iter(categories_in(label)), "") if label else ""


def _ladders(categories: Ints, prices: Floats) -> tuple[Ints, Floats]:
    """Category 0, and any without prices, is measured against the whole shop."""
    priced = pl.DataFrame({names.CATEGORY: categories, names.PRICE: prices}).filter(prices > 0)
    own = priced.filter(pl.col(names.CATEGORY) > 0).group_by(names.CATEGORY, maintain_order=True)
    rungs = [_thinned(priced[names.PRICE].to_numpy())]
    end = len(rungs[0])
    ladders = np.tile(np.array([0, end]), (categories.max() + 1, 1))
    for category, listed in own.agg(names.PRICE).iter_rows():
        rungs.append(_thinned(np.array(listed)))
        ladders[category] = end, (end := end + len(rungs[-1]))
    return ladders, np.concatenate(rungs)


def _thinned(prices: Floats) -> Floats:
    count = min(len(prices), _RUNGS)
    return np.sort(prices)[((np.arange(count) + 0.5) * len(prices) / max(count, 1)).astype(int)]
