"""A network inside a policy. Its outputs are columns that the policy's formulas read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from trimtab.arrays import Floats, Mask
from trimtab.data.batch import Batch
from trimtab.errors import InputError
from trimtab.prediction.networks import Network
from trimtab.ranking.network_inputs import Input as Input
from trimtab.ranking.network_inputs import Inputs as Inputs

Scope = Literal["request", "row", "list"]
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class PolicyNetwork:
    content: bytes = field(repr=False)
    """An ONNX model from rows of inputs to as many rows of outputs."""
    inputs: Inputs
    outputs: Mapping[str, float]
    """Each column's value where an input is missing, or the network gives no finite answer."""
    scope: Scope = "request"
    """It sees one row for each request, each candidate apart, or a request's candidates at once."""

    @cached_property
    def network(self) -> Network:
        return _loaded(self.content)

    def columns(self, batch: Batch) -> tuple[dict[str, Floats], Mask]:
        """A value per row for each output, and the rows that got the fallbacks."""
        is_shared = self.scope == "request"
        given = self.inputs.per_request(batch) if is_shared else self.inputs.per_row(batch)
        rows = np.flatnonzero(np.isfinite(given).all(axis=1))
        cuts = np.arange(0, len(rows) + _ROWS_AT_ONCE, _ROWS_AT_ONCE)
        if self.scope == "list":  # in the order of their IDs' hashes, however they were sent
            keys = batch.item_keys[batch.items.codes[rows]]
            cuts = np.unique(np.searchsorted(rows, batch.offsets))
            rows = rows[np.lexsort((keys, batch.requests_of(rows)))]
        found = np.full((len(given), len(self.outputs)), np.nan)
        for start, stop in pairwise(cuts):
            found[rows[start:stop]] = self.run(given[rows[start:stop]])
        failed = ~np.isfinite(found).all(axis=1)
        found[failed] = list(self.outputs.values())
        spread = batch.per_row if is_shared else np.ascontiguousarray
        return dict(zip(self.outputs, map(spread, found.T), strict=True)), spread(failed)

    def run(self, given: np.ndarray) -> np.ndarray:
        found, wanted = self.network.unchecked(given), (len(given), len(self.outputs))
        if found.shape != wanted:
            raise InputError(f"the network's answer has the shape {found.shape}, not {wanted}")
        return found


@lru_cache(maxsize=32)
def _loaded(content: bytes) -> Network:
    """A server reads each policy several times, and a session is slow to start."""
    return Network(content)
