"""Read the columns that a shop's table happens to have, into a frame."""

from collections.abc import Sequence

import polars as pl

from trimtab.data.codes import to_series
from trimtab.data.columns import Columns
from trimtab.data.table import Table
from trimtab.errors import located
from trimtab.formula import Column, Fields, Formula, fields, parse


def condition(source: str | None, place: str) -> Formula | None:
    with located(place):
        return parse(source) if source else None


def wanted(
    table: Table,
    required: Sequence[str],
    numbers: Sequence[str],
    texts: Sequence[str],
    conditions: Sequence[Formula | None],
    more: Fields,
) -> Fields:
    """Of `numbers` and `texts`, only those that the table has."""
    numeric = [*(name for name in numbers if name in table), *more.numbers]
    textual = [*required, *(name for name in texts if name in table), *more.texts]
    return fields([*map(Column, numeric), *filter(None, conditions)], map(Column, textual))


def frame_of(rows: Columns) -> pl.DataFrame:
    """A number that is missing or infinite is null, and missing text is empty."""
    texts = {name: to_series(name, text) for name, text in rows.texts.items()}
    frame = pl.DataFrame({**texts, **rows.numbers})
    return frame.with_columns(pl.when(pl.col(n).is_finite()).then(pl.col(n)) for n in rows.numbers)
