"""Rank logged candidates again, and look their attributes up again."""

from dataclasses import replace

import numpy as np
import polars as pl

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.data.attributes import join_attributes
from trimtab.data.batch import Batch
from trimtab.data.columns import Columns
from trimtab.data.table import Table
from trimtab.engine.parity.boosts import logged_boosts
from trimtab.engine.parity.findings import ParityResult
from trimtab.engine.parity.logged import Part, numbers_of, with_empty
from trimtab.errors import InputError
from trimtab.formula import Fields
from trimtab.state.store import Store

_SCORE = "score"


def check_pages(part: Part, store: Store, result: ParityResult) -> None:
    """A page whose order was drawn at random has only its scores checked.

    One that another ranker served is not checked at all.
    """
    rows = with_empty(part.rows, [names.STANDS_FOR]).filter(pl.col(names.STANDS_FOR).is_null())
    if rows.is_empty():
        return
    part = replace(part, rows=rows)
    served, scores = (numbers_of(rows, name) for name in (names.POSITION, names.SERVED_SCORE))
    shown, ordered = ~np.isnan(served), ~were_drawn(rows)
    positions, again = np.full((2, len(rows)), np.nan)
    try:
        batch = batch_of(part)
        source = batch.columns.source_rows
        pages = part.policy.rank(batch, logged_boosts(store, part.policy, batch, rows)).pages
        positions[source[pages.rows]] = pages.positions
        on_page = part.policy.completed(batch)[0].keep_rows(shown[source])
        again[on_page.columns.source_rows] = _summed(part.policy.bare.contributions(on_page))
    except InputError as error:
        result.note(f"The logged columns cannot be ranked: {error}")
    if part.policy.networks:  # they compute in single precision, and differently in a batch
        again = np.where(np.isclose(again, scores, rtol=1e-5, atol=1e-9), scores, again)
    ids = rows.select(names.REQUEST, names.ITEM)
    filled = ordered & (shown | ~np.isnan(positions))
    result.compare(names.POSITION, "ranking", ids.filter(filled), served[filled], positions[filled])
    result.compare(_SCORE, "ranking", ids.filter(shown), scores[shown], again[shown])


def check_attributes(part: Part, result: ParityResult) -> list[str]:
    """Returns the supplied columns that no table has."""
    rows, left = part.uncalibrated, part.filled
    for key, table in part.tables.items():
        own = [name for name in left if name in table]
        left = [name for name in left if name not in own]
        if not own:
            continue
        rows = with_empty(rows, own)
        numeric = [name for name in own if rows[name].dtype.is_numeric()]
        wanted = Fields(dict.fromkeys(numeric), dict.fromkeys(n for n in own if n not in numeric))
        served = Table(rows).read(wanted | Fields({}, dict.fromkeys([key, names.ITEM])))
        listed = join_attributes(served, table, key, wanted)
        for name in own:
            result.compare(name, "attribute", rows, _cells(served, name), _cells(listed, name))
            if result.columns[name].differing.rows:
                result.note(f"Attributes are compared with {table.name} as it is now.")
    return left


def _cells(columns: Columns, name: str) -> np.ndarray:
    return columns.numbers[name] if name in columns.numbers else columns.text(name).strings()


def batch_of(part: Part) -> Batch:
    """Embeddings from the items table are not logged."""
    wanted, rows, items = part.policy.fields, part.rows, part.tables.get(names.ITEM)
    joined = [n for n in wanted.vectors if items and (n not in rows or not rows[n].count())]
    logged = wanted.only(name for name in wanted.names if name not in joined)
    logged |= Fields({}, dict.fromkeys([names.REQUEST, names.ITEM]))
    columns = Table(with_empty(rows, logged.names)).read(logged)
    if items and joined:
        columns = join_attributes(columns, items, names.ITEM, wanted.only(joined))
    return Batch.group(columns, None)


def were_drawn(rows: pl.DataFrame) -> np.ndarray:
    signs = {names.SHUFFLED: pl.col(names.SHUFFLED) == 1}
    signs[names.PROPENSITY] = (pl.col(names.PROPENSITY) < 1).any().over(names.REQUEST)
    found = [sign for name, sign in signs.items() if name in rows]
    drawn = pl.any_horizontal(pl.col(names.REQUEST).is_null(), *found).fill_null(False)
    return rows.select(drawn).to_series().to_numpy()


def _summed(terms: dict[str, Floats]) -> Floats:
    return np.cumsum(list(terms.values()), axis=0)[-1]
