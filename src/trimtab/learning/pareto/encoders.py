"""The embeddings that all objectives share, and the encoder that each has of its own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_NUMBERS_A_TOKEN = 8  # attention costs the square of the tokens


class Embeddings(nn.Module):
    """A token for each label, and one for each few numbers."""

    def __init__(self, vocabularies: Sequence[int], numbers: int, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, width) for size in vocabularies)
        for table in self.tables.parameters():
            nn.init.normal_(table, std=0.01)  # a rare ID starts out like any other
        self.sizes = [len(part) for part in torch.split(torch.arange(numbers), _NUMBERS_A_TOKEN)]
        self.projections = nn.ModuleList(nn.Linear(size, width) for size in self.sizes)
        self.tokens = len(self.tables) + len(self.projections)

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        """[row, token, width]"""
        layers = [*self.tables, *self.projections]
        inputs = [*codes.unbind(1), *torch.split(numbers, self.sizes, 1)]
        return torch.stack([layer(part) for layer, part in zip(layers, inputs, strict=True)], 1)

    def grams(self, numbers: Tensor, gradients: Tensor) -> Tensor:
        """[row, objective, objective]: products of each row's gradients in these parameters.

        `gradients` are those in the tokens, [row, objective, token, width]. A table's gradient is
        its token's, and a projection's is the outer product of its token's with its input and a 1.
        So the products follow without forming any row's gradient in the parameters.
        """
        lengths = [part.square().sum(1) + 1 for part in torch.split(numbers, self.sizes, 1)]
        factors = torch.stack([torch.ones_like(lengths[0])] * len(self.tables) + lengths, 1)
        scaled = (gradients * factors[:, None, :, None]).flatten(2)
        return scaled @ gradients.flatten(2).mT


class Encoder(nn.Module):
    """A Transformer over a row's tokens, and a GRU along the rows that were placed before it."""

    def __init__(self, tokens: int, width: int, heads: int, extras: int = 0) -> None:
        super().__init__()
        self.fields = nn.Parameter(0.1 * torch.randn(tokens, width))
        self.transformer = nn.TransformerEncoderLayer(
            width, heads, 2 * width, dropout=0, batch_first=True, norm_first=True
        )
        self.summary = nn.Linear(tokens * width, width)
        self.gru = nn.GRUCell(width + extras, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[row, width]"""
        return self.summary(self.transformer(tokens + self.fields).flatten(1))

    def contexts(self, placed: Tensor, steps: list[int]) -> Tensor:
        """For packed rows, the GRU's state before each."""
        states = [placed.new_zeros(steps[0], self.gru.hidden_size)]
        for rows, going_on in zip(torch.split(placed, steps), steps[1:], strict=False):
            states.append(self.gru(rows[:going_on], states[-1][:going_on]))
        return torch.cat(states)
