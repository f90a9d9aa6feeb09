"""Price bands: quantiles within each category, since a price is dear for socks, not coats."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from trimtab.arrays import Mask
from trimtab.data import names
from trimtab.data.shop import Catalogue


def price_bands(catalogue: Catalogue, count: int, overlap: float) -> Iterator[tuple[Mask, Mask]]:
    """For each band, the items whose home it is, and those within `overlap` of its width from it.

    Equal prices share a band, and an item without a price stands in the middle.
    """
    price = pl.col(names.PRICE).cast(pl.Float64)
    share = ((price.rank() - 0.5) / price.count()).over(names.CATEGORY).fill_null(0.5)
    place = catalogue.table.select(share).to_series().to_numpy() * count
    for band in np.unique(place.astype(int)):
        yield place.astype(int) == band, (place >= band - overlap) & (place < band + 1 + overlap)
