"""Where the extra traffic went, by the users' liking for new products when they were served."""

from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.traffic.programme.preference import BANDS

_FEW_CLICKS = 10
_REQUESTS, _EXTRA, _EXPOSURE, _CLICKS = range(4)


@dataclass(frozen=True)
class Destination:
    band: str
    requests: float
    extra_impressions: float
    share_of_requests: float | None
    share_of_extra: float | None
    clicks: float
    click_rate: float | None
    """Observed on new items, per unit of exposure. None with too few clicks to tell."""


class ExtraTraffic:
    """`bands` come from `Likings.bands`, before the page's own clicks have moved them."""

    def __init__(self) -> None:
        self._sums = np.zeros((4, len(BANDS)))

    def served(self, bands: Ints, extra: Floats, exposure: Floats) -> None:
        """Per request: impressions of new items that only a boost gave, and all their exposure."""
        for part, amounts in (_REQUESTS, None), (_EXTRA, extra), (_EXPOSURE, exposure):
            self._sums[part] += np.bincount(bands, amounts, len(BANDS))

    def clicked(self, bands: Ints) -> None:
        """For each click on a new item, the band that its request had."""
        self._sums[_CLICKS] += np.bincount(bands, minlength=len(BANDS))

    def table(self) -> list[Destination]:
        totals = self._sums.sum(axis=1).tolist()
        return [
            Destination(
                band,
                requests,
                extra,
                requests / totals[_REQUESTS] if totals[_REQUESTS] else None,
                extra / totals[_EXTRA] if totals[_EXTRA] else None,
                clicks,
                clicks / exposure if clicks >= _FEW_CLICKS and exposure else None,
            )
            for band, (requests, extra, exposure, clicks) in zip(
                BANDS, self._sums.T.tolist(), strict=True
            )
        ]
