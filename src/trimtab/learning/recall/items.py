"""An item as a vector: its category, price and words, and its own ID if it has any history."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.shop import Catalogue

_PRICE_KNOTS, _WORDS_AN_ITEM, _ITEMS_AT_ONCE = 16, 16, 8192
_START_SCALE = 0.1


class ItemEncoder(nn.Module):
    tokens: Tensor
    shares: Tensor
    known: Tensor

    def __init__(
        self, catalogue: Catalogue, attributes: Sequence[str], known: Mask, dimensions: int
    ) -> None:
        super().__init__()
        groups = [
            (catalogue.category.codes[:, None], np.ones((len(catalogue), 1))),
            _price_tokens(catalogue.price),
            *(_word_tokens(catalogue.table[name]) for name in attributes),
        ]
        starts = np.cumsum([0, *(tokens.max() + 1 for tokens, _ in groups)])
        tokens = np.hstack([own + start for (own, _), start in zip(groups, starts, strict=False)])
        shares = np.hstack([shares for _, shares in groups]).astype(np.float32)
        for name, values in (("tokens", tokens), ("shares", shares), ("known", known)):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.content = nn.EmbeddingBag(int(starts[-1]), dimensions, mode="sum")
        self.own = nn.Embedding(len(catalogue), dimensions)
        nn.init.normal_(self.content.weight, std=_START_SCALE)
        nn.init.normal_(self.own.weight, std=_START_SCALE)

    def forward(self, items: Tensor, as_new: Tensor | None = None) -> Tensor:
        """Items marked `as_new` go without their ID, so that the rest learns to stand for it."""
        has_id = self.known[items] if as_new is None else self.known[items] & ~as_new
        content = self.content(self.tokens[items], per_sample_weights=self.shares[items])
        return content + self.own(items) * has_id[:, None]


def for_every_item(function: Callable[[Tensor], Tensor], count: int, device: str) -> Tensor:
    return torch.cat(
        [function(p) for p in torch.split(torch.arange(count, device=device), _ITEMS_AT_ONCE)]
    )


def _price_tokens(prices: Floats) -> tuple[Ints, Floats]:
    """A price is shared between the two quantiles around it, so near prices start out alike."""
    priced = np.isfinite(prices)
    logs = np.log(np.where(priced, prices, 1))
    quantiles = np.quantile(logs[priced] if priced.any() else 0.0, np.linspace(0, 1, _PRICE_KNOTS))
    knots = np.unique(quantiles)
    place = np.interp(logs, knots, np.arange(len(knots)))
    below = place.astype(np.int64)
    shares = np.stack([1 - (place - below), place - below], axis=1) * priced[:, None]
    return np.stack([below, below + 1], axis=1), shares


def _word_tokens(texts: pl.Series) -> tuple[Ints, Floats]:
    """A word that only one item has would be a second ID, so it is left out."""
    words = texts.cast(pl.String).str.to_lowercase().str.extract_all(r"\w+")
    rows = (
        pl.DataFrame({"word": words.list.unique(maintain_order=True).list.head(_WORDS_AN_ITEM)})
        .with_row_index("item")
        .explode("word")
        .filter(pl.col("word").is_not_null() & pl.col("word").is_duplicated())
        .with_columns(
            place=pl.int_range(pl.len()).over("item"),
            token=pl.col("word").rank("dense"),
            share=1 / pl.len().over("item").sqrt(),
        )
    )
    shape = len(texts), int(rows["place"].to_numpy().max(initial=0)) + 1
    tokens, shares = np.zeros(shape, np.int64), np.zeros(shape)
    cells = rows["item"].to_numpy(), rows["place"].to_numpy()
    tokens[cells], shares[cells] = rows["token"].to_numpy(), rows["share"].to_numpy()
    return tokens, shares
