"""The searches that lead to clicks on an item, or on any item of a category."""

import numpy as np
import polars as pl

from trimtab.arrays import Keys, Labels

_LONGEST = 100
_WAITING = 50_000
_SCHEMA = pl.Schema({"owner": pl.UInt64, "query": pl.String, "clicks": pl.Int64})


class TopQueries:
    """Keeps `size` queries for each owner (Misra and Gries, 1982). A count is never too high, and
    is too low by at most the owner's clicks over `size` + 1."""

    def __init__(self, size: int) -> None:
        self._size, self._counts, self._tidy_rows = size, _SCHEMA.to_frame(), 0

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, owners: Keys, queries: Labels) -> None:
        news = pl.DataFrame([owners, queries.tolist(), np.ones(len(owners), np.int64)], _SCHEMA)
        query = pl.col("query").str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()
        fits = pl.col("query").str.len_chars().is_between(1, _LONGEST)
        self._counts.extend(news.with_columns(query).filter(fits))
        if len(self._counts) > max(2 * self._tidy_rows, _WAITING):
            self._tidy()

    def frame(self) -> pl.DataFrame:
        return self._counts

    def restore(self, frame: pl.DataFrame) -> None:
        self._counts = frame

    def keep(self, owners: Keys) -> None:
        self._counts = self._counts.filter(pl.col("owner").is_in(pl.Series(owners).implode()))

    def of(self, owner: Keys) -> dict[str, int]:
        """The commonest first."""
        own = _summed(self._counts.filter(pl.col("owner") == pl.lit(int(owner[0]), pl.UInt64)))
        return dict(own.select("query", "clicks").head(self._size).iter_rows())

    def _tidy(self) -> None:
        clicks, place = pl.col("clicks"), pl.int_range(pl.len()).over("owner")
        counts = _summed(self._counts).with_columns(toll=clicks * (place == self._size))
        counts = counts.with_columns(clicks - pl.col("toll").max().over("owner"))
        self._counts = counts.drop("toll").filter(clicks > 0)
        self._tidy_rows = len(self._counts)


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("owner", "query").sum().sort("clicks", "query", descending=[True, False])
