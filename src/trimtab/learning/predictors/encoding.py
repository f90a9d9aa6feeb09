"""From the rows that a server builds to standard numbers and rows of one table of embeddings."""

import numpy as np
import torch
from torch import Tensor, nn

from trimtab.prediction.behaviour.kernel import AGES
from trimtab.prediction.behaviour.spec import BUCKETS
from trimtab.prediction.predictor import Layout

_LEAST_ITEM_ROWS, _MOST_ITEMS = 10, 50_000
_MOST_ROWS = 200_000
_WIDEST = 6.0


class Encoding(nn.Module):
    """It is part of the exported network, so training and serving cannot prepare rows apart."""

    numeric: Tensor
    gappy: Tensor
    coded: Tensor
    statistics: Tensor
    item_rows: Tensor
    step_starts: Tensor
    code_starts: Tensor

    def __init__(self, layout: Layout, rows: np.ndarray, items: int, categories: int) -> None:
        """From the `rows` to fit on. Inputs that never vary there are left out."""
        super().__init__()
        counts = np.bincount(rows[:, -2].astype(np.int64), minlength=items)
        counts[0] = 0
        common = np.argsort(-counts, kind="stable")[:_MOST_ITEMS]
        common = common[counts[common] >= _LEAST_ITEM_ROWS]
        item_rows = np.zeros(items, np.int64)  # the rare share a row, which new items get too
        item_rows[common] = np.arange(len(common)) + 1

        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        filled = np.nan_to_num(rows[:, :-2], nan=-np.inf)
        varied = np.flatnonzero((filled != filled[0]).any(axis=0)).tolist()
        labels = [at for at in layout.categorical if at in varied]
        bucket = layout.names.index("price_bucket")
        numeric = [at for at in varied if at not in labels] or [bucket]
        sizes = [len(common) + 1, categories, BUCKETS + 1, 3 * AGES + 1]
        sizes += [len(layout.labels.get(layout.names[at], range(BUCKETS**2))) + 1 for at in labels]
        starts, missing = np.cumsum([0, *sizes]), np.isnan(rows[:, numeric])
        buffers = {
            "numeric": np.array(numeric),
            "gappy": np.union1d(np.flatnonzero(missing.any(axis=0)), [0]),
            "coded": np.array([rows.shape[1] - 1, bucket, *labels]),
            "statistics": np.array([_statistics(rows[:, at]) for at in numeric], np.float32).T,
            "item_rows": item_rows,
            "step_starts": starts[1:4],
            # A missing bucket is 0, and a missing label comes before the first.
            "code_starts": np.array(
                [[*starts[1:3], *(starts[4:-1] + 1)], [0, 0, *[-1] * len(labels)]]
            ),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)))
        self.embeddings = int(starts[-1])
        self.numbers, self.codes = len(numeric) + len(self.gappy), 3 + len(labels)

    def rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers, and the codes: the item's, its category's and its bucket's come first."""
        raw = rows.index_select(-1, self.numeric)
        unit, mean, spread, low, high = self.statistics
        squashed = (raw.sign() * (raw.abs() / unit + 1).log() - mean) / spread
        missing = raw.isnan()
        numbers = torch.where(missing, 0.0, squashed.maximum(low).minimum(high))
        codes = rows.index_select(-1, self.coded)
        codes = torch.where(codes.isnan(), self.code_starts[1].float(), codes).long()
        items = self._items(rows[..., -2:-1].long())
        return (
            torch.cat([numbers, missing.float().index_select(-1, self.gappy)], -1),
            torch.cat([items, codes + self.code_starts[0]], -1),
        )

    def steps(self, steps: Tensor) -> Tensor:
        steps = steps.long()
        return torch.cat([self._items(steps[..., :1]), steps[..., 1:] + self.step_starts], -1)

    def _items(self, codes: Tensor) -> Tensor:
        return self.item_rows.index_select(0, codes.flatten()).view_as(codes)


def _statistics(values: np.ndarray) -> tuple[float, ...]:
    """Counts, prices and rates all go on a logarithmic scale in their own unit. Counts keep growing
    after training, so they are held to the range that it saw."""
    values = values[~np.isnan(values)].astype(float)
    if not values.any():
        return 1.0, 0.0, 1.0, 0.0, 0.0
    unit = float(np.median(np.abs(values[values != 0]))) / 2
    squashed = np.sign(values) * np.log1p(np.abs(values) / unit)
    mean, spread = float(squashed.mean()), max(float(squashed.std()), 0.1)
    ends = np.clip((np.array([squashed.min(), squashed.max()]) - mean) / spread, -_WIDEST, _WIDEST)
    return unit, mean, spread, *ends
