"""A list model for each objective, over shared embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trimtab.learning.layers import mlp
from trimtab.learning.pareto.encoders import Embeddings, Encoder
from trimtab.learning.pareto.lists import Packed

_MOST_LOG_RATE = 12.0


class ListModel(nn.Module):
    """The logarithm of a row's rate over the mean rate, given the rows above it."""

    def __init__(self, tokens: int, width: int, heads: int) -> None:
        super().__init__()
        self.encoder = Encoder(tokens, width, heads)
        self.head = mlp([2 * width, width, 1])

    def forward(self, tokens: Tensor, steps: list[int]) -> Tensor:
        rows = self.encoder(tokens)
        # The GRU learns to read earlier rows, but not to change them. A row's loss thus reaches the
        # embeddings through its own tokens alone, and one pass yields every row's gradient.
        return self.log_rates(torch.cat([rows, self.encoder.contexts(rows.detach(), steps)], 1))

    def log_rates(self, states: Tensor) -> Tensor:
        return self.head(states).clamp(-_MOST_LOG_RATE, _MOST_LOG_RATE)


class ListModels(nn.Module):
    spreads: Tensor

    def __init__(
        self, vocabularies: Sequence[int], numbers: int, spreads: Tensor, width: int, heads: int
    ) -> None:
        """`spreads` are the outcomes' standard deviations, one an objective."""
        super().__init__()
        self.shared = Embeddings(vocabularies, numbers, width)
        self.towers = nn.ModuleList(ListModel(self.shared.tokens, width, heads) for _ in spreads)
        self.register_buffer("spreads", spreads)

    def forward(self, lists: Packed) -> tuple[Tensor, list[Tensor]]:
        """The losses, [row, objective], and the tokens as each objective's model got them.

        The loss is Poisson's, which is least where E[outcome] = exposure × rate whatever the
        distribution. Over the outcome's spread, no objective's gradient is small by its unit.
        """
        rows = lists.rows
        tokens = self.shared(rows.codes, rows.numbers)
        copies = [tokens.view_as(tokens) for _ in self.towers]
        pairs = zip(self.towers, copies, strict=True)
        log_rates = torch.cat([tower(copy, lists.steps) for tower, copy in pairs], 1)
        losses = rows.exposures[:, None] * log_rates.exp() - rows.outcomes * log_rates
        return losses / self.spreads, copies

    def row_grams(self, lists: Packed, losses: Tensor, tokens: list[Tensor]) -> Tensor:
        """[row, objective, objective]: products of a row's gradients in the shared parameters."""
        gradients = torch.autograd.grad(losses.sum(), tokens, retain_graph=True)
        return self.shared.grams(lists.rows.numbers, torch.stack(gradients, 1))

    def gram(self, means: Tensor, tokens: list[Tensor]) -> Tensor:
        """[objective, objective]: the same for the mean losses of a minibatch."""
        shared = list(self.shared.parameters())
        gradients = torch.autograd.grad(means.sum(), tokens, retain_graph=True)
        rows = [
            torch.cat([g.flatten() for g in torch.autograd.grad(copy, shared, gradient, True)])
            for copy, gradient in zip(tokens, gradients, strict=True)
        ]
        jacobian = torch.stack(rows)
        return jacobian @ jacobian.T
