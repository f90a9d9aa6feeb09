"""A shared bottom with a tower a head, over attention from each candidate to the user's history.

Candidates attend as in Zhou et al., "Deep Interest Network" (2018), but by dot products: the
history is then embedded once for all of a request's rows, and no layer runs on each pair.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trimtab.learning.layers import mlp
from trimtab.learning.predictors.encoding import Encoding
from trimtab.prediction.settings import NetworkSpec

_QUERIES = 2
_OF_THE_ITEM = 3  # the codes that a candidate and a step of a history share


class AttentionNetwork(nn.Module):
    def __init__(self, encoding: Encoding, spec: NetworkSpec, logits: Sequence[float]) -> None:
        """Each head starts from its entry of `logits`."""
        super().__init__()
        self.encoding, self.width = encoding, spec.embedding
        self.table = nn.Parameter(0.05 * torch.randn(encoding.embeddings, spec.embedding))
        self.queries = nn.Linear(spec.embedding, _QUERIES * spec.embedding)
        inputs = encoding.numbers + (encoding.codes + 2 * _QUERIES) * spec.embedding
        self.bottom = mlp([inputs, *spec.bottom])
        self.towers = nn.ModuleList(mlp([spec.bottom[-1], *spec.tower, 1]) for _ in logits)
        self.start = nn.Parameter(torch.tensor(logits))

    def forward(self, rows: Tensor, histories: Tensor) -> Tensor:
        """From `[request, row, input]` and `[request, step, code]` to `[request, row, head]`."""
        return self.logits(*self.encoding.rows(rows), histories)

    def logits(self, numbers: Tensor, codes: Tensor, histories: Tensor) -> Tensor:
        embedded = self._embedded(codes)
        candidates = embedded[:, :, :_OF_THE_ITEM].sum(2)
        interests = self._attended(candidates, histories)
        matches = interests * candidates.unsqueeze(2)
        parts = [numbers, embedded.flatten(2), interests.flatten(2), matches.flatten(2)]
        shared = self.bottom(torch.cat(parts, 2)).relu()
        return torch.cat([tower(shared) for tower in self.towers], 2) + self.start

    def _attended(self, candidates: Tensor, histories: Tensor) -> Tensor:
        present = histories[:, :, -1] > 0
        if self.training:  # most steps are padding, and their gradients would take most of the time
            places = present.flatten().nonzero()[:, 0]
            some = self._embedded(self.encoding.steps(histories.flatten(0, 1)[places])).sum(1)
            steps = some.new_zeros(present.numel(), self.width).index_copy_(0, places, some)
            steps = steps.view(*present.shape, self.width)
        else:
            steps = self._embedded(self.encoding.steps(histories)).sum(2)
        queries = self.queries(candidates).unflatten(2, (_QUERIES, self.width)).flatten(1, 2)
        scores = queries @ steps.transpose(1, 2)
        # The 1 is the weight of attending to nothing, so a history that fits badly says little.
        weights = scores.clamp(max=20).exp() * present.unsqueeze(1)
        found = (weights @ steps) / (1 + weights.sum(2, keepdim=True))
        return found.unflatten(1, (candidates.shape[1], _QUERIES))

    def _embedded(self, codes: Tensor) -> Tensor:
        return self.table.index_select(0, codes.flatten()).view(*codes.shape, self.width)
